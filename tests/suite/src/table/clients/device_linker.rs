//! The steps of RCCL's own device linker, applied to our imitation.
//!
//! Each file's two halves are compiled apart. The device's are linked as machine code, with all of
//! the bitcode, and the hosts' halves of the files with kernels share that one image.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::install::{bitcode, harness, prefix, source};
use super::recipes::with_headers;
use crate::compile::make;
use crate::platform::Platform;
use crate::process::output_of;
use crate::settings::settings;

const FLAGS: &str = "-DRCCL_DEVICE_LINKER -std=c++17 -O3 -fPIC -fvisibility=hidden -Wall";
const WITH_KERNELS: [&str; 2] = ["function", "dispatcher"];

pub fn library(platform: Platform) -> Result<PathBuf> {
    let steps = Steps { folder: format!("clients/{platform}/linker"), arch: platform.arch() };
    let mut inputs = vec![steps.compile("host", "host.o", "--offload-host-only -c")?, harness()?];
    for name in WITH_KERNELS {
        let flags = "--offload-host-only -cuid=shared -c";
        inputs.push(steps.compile(name, &format!("{name}.o"), flags)?);
    }
    let symbols = output_of(Command::new("nm").arg("-u").arg(&inputs[2]))?;
    let symbol = symbols.split_whitespace().find(|it| it.starts_with("__hip_fatbin_"));
    inputs.push(steps.embed(steps.image()?, symbol.context("the file asks for no device code")?)?);

    let mut command = Command::new("c++");
    // Each file with kernels defines a mark of the shared id.
    command.args(["-shared", "-Wl,-z,defs,-z,muldefs,-z,noexecstack"]).args(&inputs);
    command.arg("-L").arg(prefix()?.join("lib")).arg("-L").arg(settings().rocm.join("lib"));
    steps.make("librccl.so", &inputs, command.args(["-lrocshmem", "-lamdhip64"]))
}

struct Steps<'a> {
    folder: String,
    arch: &'a str,
}

impl Steps<'_> {
    fn make(&self, name: &str, inputs: &[PathBuf], command: &mut Command) -> Result<PathBuf> {
        make(&format!("{}/{name}", self.folder), inputs, command)
    }

    fn compile(&self, name: &str, output: &str, flags: &str) -> Result<PathBuf> {
        let inputs = [&format!("{name}.cpp"), "work.hpp"];
        let inputs = inputs.map(|file| source("rccl/device_linker").join(file));
        let mut command = Command::new(settings().hipcc());
        with_headers(&mut command)?.arg(format!("--offload-arch={}", self.arch)).arg(&inputs[0]);
        self.make(output, &inputs, command.args(FLAGS.split(' ').chain(flags.split(' '))))
    }

    fn for_gpu(&self) -> Command {
        let mut command = Command::new(&settings().clang);
        command.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", &format!("-mcpu={}", self.arch)]);
        command
    }

    /// The device code of all files, and of the bitcode without optimisation.
    fn image(&self) -> Result<PathBuf> {
        let library = [bitcode(&prefix()?, self.arch)];
        let mut objects = Vec::new();
        for name in WITH_KERNELS {
            let assembly =
                [self.compile(name, &format!("{name}.s"), "--offload-device-only -S")?];
            // The compiler takes the function for the file's own.
            let header = self.write("export.s", ".globl all_to_all\n.hidden all_to_all\n")?;
            let mut command = self.for_gpu();
            command.args(["-c", "-xassembler-with-cpp", "-w", "-include"]).arg(header);
            objects.push(self.make(
                &format!("{name}.gpu.o"),
                &assembly,
                command.args(&assembly),
            )?);
        }
        let mut command = self.for_gpu();
        objects.push(self.make(
            "bitcode.o",
            &library,
            command.args(["-c", "-w"]).args(&library),
        )?);
        self.make("device.elf", &objects, self.for_gpu().args(&objects))
    }

    /// An object that defines `symbol` as a bundle of the `image`, in which that is not aligned.
    fn embed(&self, image: PathBuf, symbol: &str) -> Result<PathBuf> {
        let mut command = Command::new(&settings().clang);
        let bundler = output_of(command.arg("-print-prog-name=clang-offload-bundler"))?;
        let bundle = image.with_extension("hipfb");
        let targets =
            format!("host-x86_64-unknown-linux-gnu-,hip-amdgcn-amd-amdhsa--{}", self.arch);
        let mut command = Command::new(bundler.trim());
        command.args(["--type=bc", "--targets", &targets, "--input=/dev/null", "--input"]);
        output_of(command.arg(&image).arg("--output").arg(&bundle))?;
        let text = format!(
            ".section .hip_fatbin, \"a\"\n.globl {symbol}\n.p2align 12\n{symbol}:\n\
             .incbin {bundle:?}\n"
        );
        let glue = self.write("glue.s", &text)?;
        self.make("glue.o", &[image], Command::new("cc").arg("-c").arg(glue))
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = settings().work.join(&self.folder).join(name);
        fs::write(&path, text)?;
        Ok(path)
    }
}
