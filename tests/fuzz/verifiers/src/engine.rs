//! libFuzzer, started from inside a test: a plugin is a `cdylib`, so no other program can link it.

#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::ffi::{CString, c_char, c_int};
use std::time::Instant;
use std::{env, fs, ptr};

type Check = Box<dyn Fn(&[u8])>;
type Entry = unsafe extern "C" fn(*const u8, usize) -> c_int;

thread_local!(static CHECK: OnceCell<Check> = const { OnceCell::new() });

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let began = Instant::now();
    CHECK.with(|check| check.get().expect("start set it")(input));
    // libFuzzer's own alarm goes to the main thread, and a test runs on another.
    assert!(began.elapsed().as_secs() < 5, "the input took {:?}", began.elapsed());
});

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(count: *mut c_int, arguments: *mut *mut *const c_char, entry: Entry) -> c_int;
    fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> c_int;
}

/// Does nothing unless libFuzzer is linked. It takes its command line from `FUZZ_OPTIONS`, and ends the process.
pub(crate) fn start(seeds: &[Vec<u8>], check: impl Fn(&[u8]) + 'static) {
    if cfg!(feature = "libfuzzer") {
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(format!("corpus/seed-{number}"), seed).unwrap();
        }
        CHECK.with(|slot| _ = slot.set(Box::new(check)));
        let line = format!("fuzz {}", env::var("FUZZ_OPTIONS").unwrap());
        let words = Vec::from_iter(line.split(' ').map(|word| CString::new(word).unwrap()));
        let mut arguments = Vec::from_iter(words.iter().map(|word| word.as_ptr()).chain([ptr::null()]));
        // SAFETY: these are a C program's `argc` and `argv`, and they outlive the call.
        unsafe {
            LLVMFuzzerRunDriver(
                &mut (words.len() as c_int),
                &mut arguments.as_mut_ptr(),
                LLVMFuzzerTestOneInput,
            )
        };
    }
}
