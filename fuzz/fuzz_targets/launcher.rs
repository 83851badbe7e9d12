#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rocshmem::fuzz::launcher(input));
