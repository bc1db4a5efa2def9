//! The driver's calls that matter, and their parameters as `generated_cuda_meta.h` lays them out.

use std::ffi::{CStr, c_char, c_void};

use crate::cuda::{self, AttributeValue, Handle, KernelNode, Shape, Values};
use crate::graphs::{self, NodeParameters};
use crate::recorder::{Launch, Recorder};
use crate::tensor_box::{ELEMENT_BYTES, MAP_BYTES};

pub type Handler = unsafe fn(&mut Recorder, *const c_void);

/// The numbers are those of `cupti_driver_cbid.h`, and never change.
pub const CALLS: &[(&[u32], Handler)] = &[
    // cuLaunchKernel, cuLaunchKernelEx and cuLaunchCooperativeKernel, each also as `_ptsz`.
    (&[307, 442], plain_launch),
    (&[652, 653], extended_launch),
    (&[477, 478], cooperative_launch),
    // cuLaunch, cuLaunchGrid, cuLaunchGridAsync and cuLaunchCooperativeKernelMultiDevice.
    (&[115, 116, 117, 480], retired_launch),
    // The forms of cuGraphInstantiate and cuGraphExecUpdate.
    (&[513, 578, 643, 656, 657, 561, 696], graph_in::<1>),
    // cuGraphExecChildGraphNodeSetParams.
    (&[586], graph_in::<2>),
    // cuGraphExecKernelNodeSetParams and cuGraphExecNodeSetParams.
    (&[538, 692], kernel_node_set),
    (&[714], node_set),
    // cuGraphAddNode and its second version.
    (&[712], node_added::<4>),
    (&[723], node_added::<5>),
    // cuModuleLoadData, cuModuleLoadDataEx and cuLibraryLoadData.
    (&[19, 20, 678], image_loaded),
    // cuModuleLoad and cuLibraryLoadFromFile.
    (&[18, 679], file_loaded),
    // cuModuleGetFunction, cuLibraryGetKernel, cuLibraryGetModule and cuKernelGetFunction.
    (&[23, 681, 682, 683], handle_made),
    // cuModuleUnload and cuLibraryUnload.
    (&[22, 680], unloaded),
    // The forms of cuCtxDestroy, cuDevicePrimaryCtxRelease and cuDevicePrimaryCtxReset.
    (&[11, 322, 387, 544, 389, 545], context_ended),
    // cuMemAllocAsync and cuMemAllocFromPoolAsync.
    (&[598, 599, 611, 612], allocated),
    // cuMemFree, cuMemFreeHost, cuMemFreeAsync, cuMemAddressFree and cuMemUnmap.
    (&[245, 38, 600, 601, 548, 552], freed),
    // cuTensorMapEncodeTiled.
    (&[697], map_encoded),
];

/// `cuLaunchKernel_params`. A cooperative launch's end before `values.extra`.
#[repr(C)]
struct Plain {
    function: Handle,
    shape: Shape,
    stream: Handle,
    values: Values,
}

/// `cuLaunchKernelEx_params`.
#[repr(C)]
struct Extended {
    configuration: *const Configuration,
    function: Handle,
    values: Values,
}

/// `CUlaunchConfig`.
#[repr(C)]
struct Configuration {
    shape: Shape,
    stream: Handle,
    attributes: *const Attribute,
    count: u32,
}

/// `CUlaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: u32,
    value: AttributeValue,
}

/// The start of `cuTensorMapEncodeTiled_params`.
#[repr(C)]
struct Tiled {
    map: *const [u8; MAP_BYTES],
    element_type: u32,
    rank: u32,
    tensor: [usize; 3],
    extents: *const u32,
    steps: *const u32,
    interleave: u32,
}

/// One of a call's parameters, where it and all before it have the size of a pointer.
pub unsafe fn nth<T: Copy>(parameters: *const c_void, index: usize) -> T {
    // SAFETY: the caller knows the call's parameters.
    unsafe { parameters.cast::<usize>().add(index).cast::<T>().read() }
}

unsafe fn plain_launch(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    unsafe {
        let call = &*parameters.cast::<Plain>();
        let launch = Launch::new(call.function, call.shape, call.values);
        recorder.launched_or_as(Launch { stream: Some(call.stream), ..launch }, None);
    }
}

unsafe fn cooperative_launch(recorder: &mut Recorder, parameters: *const c_void) {
    let call = parameters.cast::<Plain>();
    // SAFETY: see `CALLS`; `values.extra` is not read.
    unsafe {
        let values = Values { each: (*call).values.each, extra: std::ptr::null() };
        let launch = Launch::new((*call).function, (*call).shape, values);
        recorder.launched_or_as(
            Launch { cooperative: true, stream: Some((*call).stream), ..launch },
            None,
        );
    }
}

unsafe fn extended_launch(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; there are `count` attributes.
    unsafe {
        let call = &*parameters.cast::<Extended>();
        let configuration = &*call.configuration;
        let mut launch = Launch::new(call.function, configuration.shape, call.values);
        launch.stream = Some(configuration.stream);
        let mut preferred = None;
        for index in 0..configuration.count as usize {
            let attribute = &*configuration.attributes.add(index);
            if matches!(attribute.id, cuda::COOPERATIVE | cuda::CLUSTER_DIMENSION) {
                launch.set(attribute.id, &attribute.value);
            } else if attribute.id == cuda::PREFERRED_CLUSTER_DIMENSION {
                preferred = Some(&attribute.value);
            } else if attribute.id == cuda::PROGRAMMATIC_SERIALIZATION {
                launch.is_dependent = attribute.value.0[0] != 0;
            } else if cuda::EARLY_EVENTS.contains(&attribute.id) {
                recorder.streams.forget(*attribute.value.0.as_ptr().cast());
            }
        }
        recorder.launched_or_as(launch, preferred);
    }
}

unsafe fn retired_launch(recorder: &mut Recorder, _: *const c_void) {
    recorder.log.problem("a launch through cuLaunchGrid or a multi-device call was not recorded");
}

unsafe fn graph_in<const INDEX: usize>(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    unsafe { graphs::record_graph(recorder, nth(parameters, INDEX)) }
}

unsafe fn kernel_node_set(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    unsafe {
        graphs::record_node(recorder, nth(parameters, 1), nth::<*const KernelNode>(parameters, 2))
    }
}

unsafe fn node_set(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    unsafe {
        graphs::node_set(recorder, nth(parameters, 1), nth::<*const NodeParameters>(parameters, 2));
    }
}

unsafe fn node_added<const INDEX: usize>(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; the first parameter points to the new node.
    unsafe {
        graphs::node_added(recorder, *nth::<*const Handle>(parameters, 0), nth(parameters, INDEX))
    }
}

unsafe fn image_loaded(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; the first parameter points to the new handle.
    let (handle, image) = unsafe {
        (*nth::<*const Handle>(parameters, 0), crate::images::in_memory(nth(parameters, 1)))
    };
    recorder.loaded(handle, image);
}

unsafe fn file_loaded(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; the first parameter points to the new handle.
    let (handle, path) = unsafe {
        (*nth::<*const Handle>(parameters, 0), CStr::from_ptr(nth::<*const c_char>(parameters, 1)))
    };
    recorder.loaded(handle, crate::images::in_file(path).as_deref());
}

unsafe fn handle_made(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; the first parameter points to the new handle, and the second owns it.
    unsafe { recorder.derived(*nth::<*const Handle>(parameters, 0), nth(parameters, 1)) }
}

unsafe fn unloaded(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`.
    recorder.unloaded(unsafe { nth(parameters, 0) });
}

/// A context's modules and memory go with it, and no call says so for each.
unsafe fn context_ended(recorder: &mut Recorder, _: *const c_void) {
    recorder.forget_kernels();
    recorder.forget_addresses();
}

unsafe fn allocated(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; the first parameter points to the new address.
    let (start, size) = unsafe { (*nth::<*const u64>(parameters, 0), nth::<u64>(parameters, 1)) };
    recorder.promised(start..start + size);
}

unsafe fn freed(recorder: &mut Recorder, _: *const c_void) {
    recorder.forget_addresses();
}

unsafe fn map_encoded(recorder: &mut Recorder, parameters: *const c_void) {
    // SAFETY: see `CALLS`; each list has `rank` numbers.
    unsafe {
        let call = &*parameters.cast::<Tiled>();
        let [extents, steps] = [call.extents, call.steps]
            .map(|list| std::slice::from_raw_parts(list, call.rank as usize));
        // A box that skips or interleaves elements has another size in shared memory.
        let is_dense = call.interleave == 0 && steps.iter().all(|&step| step == 1);
        if let Some(&element) = ELEMENT_BYTES.get(call.element_type as usize).filter(|_| is_dense) {
            recorder.encoded(*call.map, extents, element);
        }
    }
}
