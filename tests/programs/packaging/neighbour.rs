//! Another Rust static library, whose allocator and unwinder must work beside ours.

#[unsafe(no_mangle)]
extern "C" fn neighbour_catches_a_panic() -> i32 {
    let thread = std::thread::spawn(|| std::panic::resume_unwind(Box::new(vec![7u8; 1000])));
    let payload = thread.join().err().and_then(|payload| payload.downcast::<Vec<u8>>().ok());
    payload.is_some_and(|bytes| bytes.len() == 1000).into()
}
