//! Loading code objects, which are ELF shared objects.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};

use object::elf::{STT_FUNC, STT_OBJECT};
use object::read::elf::ElfFile64;
use object::{
    LittleEndian, Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationFlags,
    RelocationTarget,
};

use super::agent::Agent;
use super::{Answer, Status, mapping, slice};
use crate::gpu::Descriptor;
use crate::memory::space::Origin;
use crate::memory::{Grain, Pool, SPACE};

type Elf<'a> = ElfFile64<'a, LittleEndian>;

struct Symbol {
    name: String,
    address: u64,
    bytes: u64,
}

#[derive(Default)]
struct Executable {
    bases: Vec<u64>,
    /// Boxed, since HIP keeps their addresses as handles.
    symbols: BTreeMap<String, Box<Symbol>>,
}

/// HIP keeps the image for as long as the reader.
struct Reader(&'static [u8]);

#[unsafe(no_mangle)]
extern "C" fn hsa_code_object_reader_create_from_memory(
    image: *const u8,
    bytes: usize,
    out: &mut *mut Reader,
) -> Status {
    Status::giving(out, || Ok(Box::into_raw(Box::new(Reader(slice(image, bytes))))))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_code_object_reader_destroy(_: Box<Reader>) -> Status {
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_create_alt(
    _profile: u32,
    _rounding: u32,
    _options: *const c_char,
    out: &mut *mut Executable,
) -> Status {
    Status::giving(out, || Ok(Box::into_raw(Box::default())))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_destroy(executable: Box<Executable>) -> Status {
    Status::of(|| executable.bases.iter().try_for_each(|&it| mapping::free(it, Origin::Allocated)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_load_agent_code_object(
    executable: &mut Executable,
    agent: Agent,
    reader: &Reader,
) -> Status {
    Status::of(|| {
        let elf = Elf::parse(reader.0).map_err(malformed)?;
        // AMD's loader passes over undefined symbols that are local.
        if elf.dynamic_symbols().any(|symbol| symbol.is_undefined() && !symbol.is_local()) {
            return Err(Status::VARIABLE_UNDEFINED);
        }
        let end = elf.segments().map(|segment| segment.address() + segment.size()).max();
        let bytes = end.ok_or(Status::INVALID_CODE_OBJECT)?;
        let pool = Pool { owner: agent.owner(), grain: Grain::Coarse };
        let base = mapping::allocate(pool, bytes, agent.bit(), false)?;
        executable.bases.push(base);
        // SAFETY: it has just been allocated, and no kernel knows it yet.
        fill(unsafe { std::slice::from_raw_parts_mut(base as *mut u8, bytes as usize) }, &elf)?;
        executable.list_symbols(&elf, base)
    })
}

fn malformed<E>(_: E) -> Status {
    Status::INVALID_CODE_OBJECT
}

/// Copies the segments into `memory`, and relocates them.
fn fill(memory: &mut [u8], elf: &Elf) -> Result<(), Status> {
    const ABS64: u32 = 3;
    const RELATIVE64: u32 = 13;
    let base = memory.as_ptr() as u64;
    let mut write = |at: u64, bytes: &[u8]| {
        let place = memory.get_mut(at as usize..).and_then(|rest| rest.get_mut(..bytes.len()));
        place.map(|place| place.copy_from_slice(bytes)).ok_or(Status::INVALID_CODE_OBJECT)
    };
    for segment in elf.segments() {
        write(segment.address(), segment.data().map_err(malformed)?)?;
    }
    for (at, relocation) in elf.dynamic_relocations().into_iter().flatten() {
        let target = match (relocation.flags(), relocation.target(), elf.dynamic_symbol_table()) {
            (RelocationFlags::Elf { r_type: RELATIVE64 }, ..) => 0,
            (
                RelocationFlags::Elf { r_type: ABS64 },
                RelocationTarget::Symbol(index),
                Some(table),
            ) => table.symbol_by_index(index).map_err(malformed)?.address(),
            _ => return Err(Status::INVALID_CODE_OBJECT),
        };
        write(at, &(base + target).wrapping_add_signed(relocation.addend()).to_le_bytes())?;
    }
    Ok(())
}

impl Executable {
    fn list_symbols(&mut self, elf: &Elf, base: u64) -> Result<(), Status> {
        for symbol in elf.dynamic_symbols().filter(|it| it.elf_symbol().st_type() == STT_OBJECT) {
            let name = symbol.name().map_err(malformed)?.to_owned();
            let (address, bytes) = (base + symbol.address(), symbol.size());
            self.symbols.insert(name.clone(), Box::new(Symbol { name, address, bytes }));
        }
        let functions = elf.symbols().chain(elf.dynamic_symbols());
        let functions = functions.filter(|symbol| symbol.elf_symbol().st_type() == STT_FUNC);
        let named = functions.filter_map(|it| Some((base + it.address(), it.name().ok()?.into())));
        SPACE.write().functions.extend(named);
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_get_symbol_by_name(
    executable: &Executable,
    name: *const c_char,
    _agent: *const Agent,
    out: &mut *const Symbol,
) -> Status {
    // SAFETY: see the module above.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let symbol = executable.symbols.get(&*name).map(|symbol| &raw const **symbol);
    Status::giving(out, || symbol.ok_or(Status::INVALID_SYMBOL_NAME))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_iterate_symbols(
    executable: &Executable,
    visit: extern "C" fn(&Executable, &Symbol, *mut c_void) -> Status,
    data: *mut c_void,
) -> Status {
    let mut statuses = executable.symbols.values().map(|symbol| visit(executable, symbol, data));
    statuses.find(|&status| status != Status::SUCCESS).unwrap_or(Status::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_symbol_get_info(symbol: &Symbol, key: u32, answer: Answer) -> Status {
    const IS_KERNEL: u32 = 0;
    const NAME_LENGTH: u32 = 1;
    const NAME: u32 = 2;
    const VARIABLE_BYTES: u32 = 9;
    const IS_CONSTANT: u32 = 10;
    const ARGUMENT_BYTES: u32 = 11;
    const ARGUMENT_ALIGNMENT: u32 = 12;
    const LDS_BYTES: u32 = 13;
    const PRIVATE_BYTES: u32 = 14;
    const HAS_DYNAMIC_STACK: u32 = 15;
    const VARIABLE_ADDRESS: u32 = 21;
    const DESCRIPTOR_ADDRESS: u32 = 22;
    // SAFETY: a symbol so named is a descriptor, in memory that its executable keeps.
    let kernel =
        symbol.name.ends_with(".kd").then(|| unsafe { *(symbol.address as *const Descriptor) });
    match (key, kernel) {
        (IS_KERNEL, _) => answer.give(u32::from(kernel.is_some())),
        (NAME_LENGTH, _) => answer.give(symbol.name.len() as u32),
        (NAME, _) => answer.bytes(symbol.name.as_bytes()),
        (VARIABLE_BYTES, _) => answer.give(symbol.bytes as u32),
        (IS_CONSTANT, _) => answer.give(false),
        (VARIABLE_ADDRESS | DESCRIPTOR_ADDRESS, _) => answer.give(symbol.address),
        (ARGUMENT_BYTES, Some(kernel)) => answer.give(kernel.argument_bytes),
        (ARGUMENT_ALIGNMENT, Some(_)) => answer.give(16u32),
        (LDS_BYTES, Some(kernel)) => answer.give(kernel.lds_bytes),
        (PRIVATE_BYTES, Some(kernel)) => answer.give(kernel.private_bytes),
        (HAS_DYNAMIC_STACK, Some(kernel)) => answer.give(kernel.has_dynamic_stack()),
        _ => Status::INVALID_ARGUMENT,
    }
}
