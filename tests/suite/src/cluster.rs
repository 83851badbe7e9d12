//! Several hosts on this machine, each with namespaces of its own for its network and its names.
//!
//! Host `n`, from 1, is `noden`. It is on two networks that lead nowhere else: `data`, as
//! 10.1.0.n and fd01::n, and `admin`, as 10.2.0.n, which is for launchers and which names resolve to.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::launcher::Mpi;
use crate::process::{Scratch, clean_command, output_of};

/// Holds namespaces, until its standard input closes. So they go when the runner does.
struct Holder {
    child: Child,
    /// The user may not make namespaces otherwise.
    in_user_namespace: bool,
}

impl Holder {
    fn start(mut unshare: Command, script: &str, in_user_namespace: bool) -> Result<Holder> {
        unshare.args(["--net", "--uts", "--mount", "sh", "-ec"]);
        unshare.arg(format!("PATH=$PATH:/usr/sbin:/sbin\n{script}\necho; exec cat"));
        unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = unshare.spawn().context("cannot run unshare")?;
        if child.stdout.as_mut().context("no pipe")?.read(&mut [0])? == 0 {
            let errors = child.wait_with_output()?.stderr;
            anyhow::bail!("cannot make a namespace: {}", String::from_utf8_lossy(&errors));
        }
        Ok(Holder { child, in_user_namespace })
    }

    fn switch(in_user_namespace: bool) -> Result<Holder> {
        let mut unshare = Command::new("unshare");
        unshare.args(in_user_namespace.then_some("--map-root-user"));
        let script = "for net in data admin; do ip link add name $net up type bridge; done";
        Holder::start(unshare, script, in_user_namespace)
    }

    fn admit(&self, command: &mut Command) -> Result<()> {
        let kinds =
            self.in_user_namespace.then_some("user").into_iter().chain(["net", "uts", "mnt"]);
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", self.child.id()));
        let files = kinds.map(open).collect::<io::Result<Vec<_>>>()?;
        // SAFETY: the hook makes only system calls.
        unsafe {
            command.pre_exec(move || {
                match files.iter().all(|file| libc::setns(file.as_raw_fd(), 0) == 0) {
                    true => Ok(()),
                    false => Err(io::Error::last_os_error()),
                }
            })
        };
        Ok(())
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// `None` if this user can make no cluster.
fn needs_user_namespace() -> Option<bool> {
    static ANSWER: OnceLock<Option<bool>> = OnceLock::new();
    *ANSWER.get_or_init(|| [false, true].into_iter().find(|&way| Holder::switch(way).is_ok()))
}

pub struct Cluster {
    /// How many PEs each host has. They take their ranks in turn.
    pes: &'static [usize],
    hosts: Vec<Holder>,
    switch: Holder,
    folder: Scratch,
}

impl Cluster {
    pub fn is_possible() -> bool {
        needs_user_namespace().is_some()
    }

    pub fn new(pes: &'static [usize]) -> Result<Cluster> {
        let switch = Holder::switch(needs_user_namespace().unwrap_or_default())?;
        let mut cluster = Cluster { pes, hosts: Vec::new(), switch, folder: Scratch::new()? };
        (1..=pes.len()).try_for_each(|number| cluster.add_host(number))?;
        let mut script = String::from(
            "#!/bin/sh\nwhile case $1 in -*) ;; *) false ;; esac; do shift; done\ncase $1 in\n",
        );
        for (number, host) in (1..).zip(&cluster.hosts) {
            script += &format!("node{number}) holder={} ;;\n", host.child.id());
        }
        script += "*) exit 1 ;;\nesac\nshift\nexec nsenter -t $holder -n -u -m sh -c \"$*\"\n";
        let shell = cluster.folder.path.join("remote-shell");
        // By a child, since a file cannot be run while any fork of the runner has it open to write.
        output_of(
            Command::new("sh").args(["-c", "printf %s \"$0\" >\"$1\"", &script]).arg(&shell),
        )?;
        fs::set_permissions(shell, fs::Permissions::from_mode(0o755))?;
        Ok(cluster)
    }

    fn add_host(&mut self, number: usize) -> Result<()> {
        // As on Debian, a host's own name means a loopback address to it.
        let line = |other| match other == number {
            true => format!("127.0.1.1 node{other}\n"),
            false => format!("10.2.0.{other} node{other}\n"),
        };
        let names = self.folder.path.join(format!("hosts{number}"));
        fs::write(
            &names,
            (1..=self.pes.len()).map(line).collect::<String>() + "127.0.0.1 localhost\n",
        )?;
        let script = format!(
            "hostname node{number}
             mount --bind '{names}' /etc/hosts
             mount -t sysfs sysfs /sys
             ip link set lo up
             for net in admin data; do
               ip link add name $net up type veth peer name ${{net}}{number} netns {switch}
               nsenter -t {switch} -n ip link set dev ${{net}}{number} up master $net
             done
             ip address add 10.1.0.{number}/24 dev data
             ip address add fd01::{number}/64 dev data nodad
             ip address add 10.2.0.{number}/24 dev admin
             while ip -o link | grep -v LOOPBACK | grep -E '(admin|data)@' | grep -qv 'state UP'; do sleep 0.01; done",
            names = names.display(),
            switch = self.switch.child.id(),
        );
        let mut unshare = Command::new("unshare");
        self.switch.admit(&mut unshare)?;
        self.hosts.push(Holder::start(unshare, &script, self.switch.in_user_namespace)?);
        Ok(())
    }

    /// Makes `command` run on the host of `pe`.
    pub fn admit(&self, command: &mut Command, pe: usize) -> Result<()> {
        let mut hosts = self.hosts.iter().zip(self.pes).flat_map(|(host, &pes)| vec![host; pes]);
        hosts.nth(pe).context("the cluster has no room for this PE")?.admit(command)?;
        // A PE may run this, to take the last host off `data` with no word to either side.
        let (switch, last) = (self.switch.child.id(), self.hosts.len());
        let cut = format!(
            "PATH=$PATH:/usr/sbin:/sbin nsenter -t {switch} -n ip link set data{last} nomaster"
        );
        command.env("SUITE_CUT", cut);
        Ok(())
    }

    /// That MPI's launcher, which reaches the other hosts by a remote shell, as on a real cluster.
    pub fn mpirun(&self, mpi: Mpi) -> Command {
        let slots = (1..).zip(self.pes).map(|(number, pes)| format!("node{number}:{pes}"));
        let (hosts, shell) =
            (slots.collect::<Vec<_>>().join(","), self.folder.path.join("remote-shell"));
        let mut command = clean_command(mpi.tool("mpirun"));
        match mpi {
            Mpi::OpenMpi => command
                .args(["--bind-to", "none", "--host", &hosts])
                .env("OMPI_MCA_plm_rsh_agent", shell)
                .env("OMPI_MCA_orte_tmpdir_base", &self.folder.path)
                .envs([
                    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                    ("OMPI_MCA_plm_rsh_no_tree_spawn", "1"),
                    ("OMPI_MCA_mpi_yield_when_idle", "1"),
                    ("OMPI_MCA_pml", "ob1"),
                    ("OMPI_MCA_btl", "self,tcp"),
                    ("OMPI_MCA_oob_tcp_if_include", "admin"),
                    ("OMPI_MCA_btl_tcp_if_include", "admin"),
                ]),
            Mpi::Mpich => command
                .args(["-hosts", &hosts, "-iface", "admin", "-launcher", "rsh", "-launcher-exec"])
                .arg(shell)
                // Over UCX's TCP, MPICH 4.0 hangs in MPI_Finalize now and then.
                .env("UCX_TLS", "self,sm"),
        };
        command
    }
}
