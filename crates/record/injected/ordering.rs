//! The driver's calls that order launches: those on streams and events, and the copies that wait.

use std::ffi::c_void;

use crate::callbacks::{Handler, nth};
use crate::cuda::Handle;
use crate::recorder::Recorder;
use crate::streams::Name;

/// Stands for the position of the stream in a call that has none, and uses the default one.
const DEFAULT: usize = usize::MAX;

/// As [`crate::callbacks::CALLS`]. A generic argument is the position of the stream.
pub const CALLS: &[(&[u32], Handler)] = &[
    // cuStreamCreate and cuStreamCreateWithPriority.
    (&[124, 367], stream_created),
    (&[127, 326], stream_destroyed),
    // cuStreamSynchronize and cuStreamQuery, which is reported only if it succeeds.
    (&[126, 440, 125, 439], host_waits::<0>),
    // cuCtxSynchronize, and its second version.
    (&[17], context_awaited),
    (&[800], named_context_awaited),
    // cuEventRecord and cuEventRecordWithFlags.
    (&[119, 441, 587, 588], event_recorded),
    // cuEventSynchronize and cuEventQuery; then cuEventElapsedTime.
    (&[121, 120], event_awaited::<0>),
    (&[123, 780], event_awaited::<1>),
    (&[123, 780], event_awaited::<2>),
    (&[295, 436], stream_waits),
    // cuEventDestroy.
    (&[122, 325], event_destroyed),
    // The synchronous copies to and from the host.
    (&[276, 397, 278, 398, 282, 403, 292, 402], host_waits::<DEFAULT>),
    // Those within the device, and cuMemset.
    (&[280, 399, 284, 401, 285, 400, 286, 404, 318, 409, 320, 410], enqueued::<DEFAULT>),
    (&[249, 250, 251, 252, 253, 254, 411, 412, 413, 414, 415, 416], enqueued::<DEFAULT>),
    // cuMemcpy, then the copies in two and three dimensions. Their direction is not followed.
    (&[305, 408], copied_either_way),
    (&[287, 288, 290, 405, 406, 407], may_be_awaited::<DEFAULT>),
    (&[289, 291, 424, 425], may_be_awaited::<1>),
    // cuMemcpyAsync and cuMemcpyDtoHAsync; then cuMemcpyAtoHAsync.
    (&[306, 418, 279, 422], copied::<3>),
    (&[283, 420], copied::<4>),
    // The other asynchronous copies, cuMemset*Async, cuMemPrefetchAsync, cuMemAllocAsync and cuGraphLaunch.
    (&[321, 427, 514, 515], enqueued::<1>),
    (&[598, 599], enqueued::<2>),
    (&[277, 421, 281, 423, 216, 218, 220, 428, 429, 430, 467, 468, 611, 612], enqueued::<3>),
    (&[293, 419, 716, 717], enqueued::<4>),
    (&[319, 426, 222, 224, 226, 431, 432, 433], enqueued::<5>),
    // cuStreamAddCallback, cuLaunchHostFunc, cuStreamWriteValue and cuStreamAttachMemAsync.
    (&[346, 437, 527, 528, 460, 461, 475, 476, 663, 664, 665, 666, 377, 438], may_be_awaited::<0>),
    // cuMemFreeAsync: whoever gets the memory next waits for this.
    (&[600, 601], may_be_awaited::<1>),
    // cuMemFree, cuMemFreeHost and cuMemHostUnregister, batches of copies, and signals to semaphores.
    (
        &[245, 38, 302, 761, 762, 776, 777, 778, 779, 796, 797, 798, 799, 490, 491],
        all_may_be_awaited,
    ),
    // The forms of cuCtxDestroy, cuDevicePrimaryCtxRelease and cuDevicePrimaryCtxReset.
    (&[11, 322, 387, 544, 389, 545], all_may_be_awaited),
    // cuStreamWaitValue, cuStreamBatchMemOp, waits for semaphores, and the events of contexts.
    (&[458, 459, 473, 474, 659, 660, 661, 662, 462, 463, 667, 668], waits_unseen),
    (&[492, 493, 749, 750, 755, 756], waits_unseen),
];

/// Whether a call is one of the `_ptsz` and `_ptds` forms, whose default stream is the thread's own.
pub fn is_per_thread(call: u32) -> bool {
    const OTHERS: [u32; 22] = [
        459, 461, 463, 468, 474, 476, 478, 491, 493, 515, 528, 588, 599, 601, 612, 653, 660, 662,
        664, 666, 668, 717,
    ];
    (397..=442).contains(&call) || OTHERS.contains(&call)
}

/// The stream that a call names, unless it is being captured into a graph.
unsafe fn stream<const AT: usize>(recorder: &Recorder, parameters: *const c_void) -> Option<Name> {
    // SAFETY: see `CALLS`.
    recorder.running(if AT == DEFAULT { 0 } else { unsafe { nth(parameters, AT) } })
}

unsafe fn stream_created(recorder: &mut Recorder, parameters: *const c_void) {
    const NON_BLOCKING: u32 = 1;
    // SAFETY: see `CALLS`; the first parameter points to the new handle.
    let (handle, flags) =
        unsafe { (*nth::<*const Handle>(parameters, 0), nth::<u32>(parameters, 1)) };
    recorder.streams.created(Name::Created(handle), recorder.context, flags & NON_BLOCKING == 0);
}

unsafe fn stream_destroyed(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    recorder.streams.destroyed(Name::Created(unsafe { nth(parameters, 0) }));
}

unsafe fn enqueued<const AT: usize>(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    if let Some(name) = unsafe { stream::<AT>(recorder, parameters) } {
        recorder.streams.work(name);
    }
}

unsafe fn host_waits<const AT: usize>(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    if let Some(name) = unsafe { stream::<AT>(recorder, parameters) } {
        recorder.streams.wait_for_stream(name);
    }
}

unsafe fn may_be_awaited<const AT: usize>(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    if let Some(name) = unsafe { stream::<AT>(recorder, parameters) } {
        recorder.streams.doubt(name);
    }
}

/// A copy into pageable memory returns only when it is done.
unsafe fn copied<const AT: usize>(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; the destination comes first.
    unsafe {
        match recorder.allocation(nth(parameters, 0)) {
            None => host_waits::<AT>(recorder, parameters),
            Some(_) => enqueued::<AT>(recorder, parameters),
        }
    }
}

unsafe fn copied_either_way(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; the two addresses come first.
    unsafe {
        match [0, 1].iter().any(|&at| recorder.allocation(nth(parameters, at)).is_none()) {
            true => host_waits::<DEFAULT>(recorder, parameters),
            false => may_be_awaited::<DEFAULT>(recorder, parameters),
        }
    }
}

unsafe fn context_awaited(recorder: &mut Recorder, _: *const c_void) {
    recorder.streams.wait_for_context(recorder.context);
}

unsafe fn named_context_awaited(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    let context: Handle = unsafe { nth(parameters, 0) };
    recorder.streams.wait_for_context(if context == 0 { recorder.context } else { context });
}

unsafe fn event_recorded(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    match unsafe { (nth(parameters, 0), stream::<1>(recorder, parameters)) } {
        (event, Some(name)) => recorder.streams.record(event, name),
        (event, None) => recorder.streams.forget(event),
    }
}

unsafe fn event_awaited<const AT: usize>(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; this is the position of an event.
    recorder.streams.wait_for_event(unsafe { nth(parameters, AT) }, None);
}

unsafe fn stream_waits(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    if let (Some(name), event) = unsafe { (stream::<0>(recorder, parameters), nth(parameters, 1)) }
    {
        recorder.streams.wait_for_event(event, Some(name));
    }
}

unsafe fn event_destroyed(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    recorder.streams.forget(unsafe { nth(parameters, 0) });
}

unsafe fn all_may_be_awaited(recorder: &mut Recorder, _: *const c_void) {
    recorder.streams.doubt_all();
}

unsafe fn waits_unseen(recorder: &mut Recorder, _: *const c_void) {
    recorder.streams.doubt_always();
}
