//! The library that CUDA loads into a recorded program, and that CUPTI tells of each launch.
//!
//! The build script compiles it with `rustc` alone, so it has no dependencies. Each process appends
//! what is new to a log of its own at once, which therefore survives a crash.

#[allow(dead_code)]
#[path = "../src/arguments.rs"]
mod arguments;
mod callbacks;
mod cuda;
mod graphs;
mod images;
mod log;
mod made;
mod ordering;
mod recorder;
mod streams;
#[path = "../src/tensor_box.rs"]
mod tensor_box;
#[path = "../src/unlisted.rs"]
mod unlisted;
#[path = "../src/varying.rs"]
mod varying;

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::{Mutex, OnceLock};

use log::Log;
use recorder::Recorder;

static RECORDER: OnceLock<Mutex<Recorder>> = OnceLock::new();

/// What the driver calls in the library that `CUDA_INJECTION64_PATH` names.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> i32 {
    if RECORDER.get().is_some() {
        return 1;
    }
    let Some(mut log) = Log::create() else { return 1 };
    match cuda::Driver::load() {
        Ok(driver) => {
            let recorder = RECORDER.get_or_init(|| Mutex::new(Recorder::new(driver, log)));
            let wanted = handlers().flat_map(|(numbers, _)| numbers.iter().copied());
            if let (Err(cause), Ok(mut recorder)) =
                (cuda::subscribe(called, wanted), recorder.lock())
            {
                recorder.log.problem(&cause);
            }
        }
        Err(cause) => log.problem(&cause),
    }
    1
}

fn handlers() -> impl Iterator<Item = &'static (&'static [u32], callbacks::Handler)> {
    callbacks::CALLS.iter().chain(ordering::CALLS)
}

unsafe extern "C" fn called(_: *mut c_void, domain: u32, number: u32, call: *const cuda::Call) {
    thread_local! {
        /// Whether this is a call that the recorder made itself.
        static INSIDE: Cell<bool> = const { Cell::new(false) };
    }
    if domain != cuda::DRIVER_DOMAIN || INSIDE.get() {
        return;
    }
    // SAFETY: in this domain CUPTI passes a `CUpti_CallbackData`, whose result is set on exit.
    let call = unsafe { &*call };
    // SAFETY: as above.
    if call.site != cuda::EXIT || unsafe { *call.result } != 0 {
        return;
    }
    let Some(Ok(mut recorder)) = RECORDER.get().map(Mutex::lock) else { return };
    INSIDE.set(true);
    (recorder.context, recorder.is_per_thread) = (call.context, ordering::is_per_thread(number));
    for (_, handler) in handlers().filter(|(numbers, _)| numbers.contains(&number)) {
        // SAFETY: the tables pair each call with a handler for its parameters, and the driver has
        // accepted them.
        unsafe { handler(&mut recorder, call.parameters) };
    }
    INSIDE.set(false);
}
