//! What is known of functions by their names alone.

/// The runtime's and the driver's functions that start a kernel.
pub fn launches(name: &str) -> bool {
    let name = name.trim_start_matches('_');
    [
        "cudaLaunchKernel",
        "cudaLaunchCooperative",
        "cuLaunch",
        "cudaGraphAddKernelNode",
        "cudaGraphKernelNodeSetParams",
        "cudaGraphExecKernelNodeSetParams",
    ]
    .iter()
    .any(|start| name.starts_with(start))
}

/// A CUDA function's name without its variant, and whether that gives each host thread a default stream.
pub fn plain_name(name: &str) -> (&str, bool) {
    let plain = name.trim_end_matches("_ptsz").trim_end_matches("_ptds");
    (plain.trim_end_matches("_v2"), plain != name)
}

/// Whether a function of a library may put work on a stream, or wait for some.
pub fn may_order(name: &str) -> bool {
    const IDLE: [&str; 15] = [
        "cudaGetLastError",
        "cudaPeekAtLastError",
        "cudaGetError",
        "cudaGetDevice",
        "cudaGetDriverEntryPoint",
        "cudaGetSymbol",
        "cudaDeviceGet",
        "cudaFunc",
        "cudaOccupancy",
        "cudaEventElapsedTime",
        "cudaEventDestroy",
        "cudaStreamDestroy",
        "cudaStreamSetAttribute",
        "cuGetError",
        "cuTensorMap",
    ];
    name.starts_with("cu") && !launches(name) && !IDLE.iter().any(|start| name.starts_with(start))
}

/// Whether a function is of the C++ library.
pub fn is_standard(symbol: &str) -> bool {
    let rest = symbol.strip_prefix("_Z").unwrap_or_default().trim_start_matches(['N', 'K']);
    rest.starts_with('S') || rest.starts_with("9__gnu_cxx") || rest.starts_with("10__cxxabiv1")
}

/// Whether a function is of a part of a library that no size passes through, and so not worth following.
pub fn is_skipped(symbol: &str) -> bool {
    const PARTS: [&str; 17] = [
        "St7__cxx11",
        "So",
        "Si",
        "Ss",
        "Stls",
        "Strs",
        "StplI",
        "St8_Rb_tree",
        "St10_Hashtable",
        "St8__detail",
        "St6chrono",
        "St23mersenne",
        "St16_Sp_counted",
        "St14__shared_count",
        "St3map",
        "St13unordered_map",
        "St8ios_base",
    ];
    let rest = symbol.strip_prefix("_Z").unwrap_or_default().trim_start_matches(['N', 'K']);
    PARTS.iter().any(|part| rest.starts_with(part))
        || tensor_query(symbol).is_some()
        || symbol.starts_with("_ZL34cudaOccupancyMaxPotentialBlockSize")
}

/// Whether a function that is not in view writes only through its arguments, and keeps none of them.
pub fn is_contained(symbol: &str) -> bool {
    const PREFIXES: [&str; 13] = [
        "cuda", "__cuda", "cublas", "curand", "cufft", "nvtx", "llvm.", "__cxa_", "__isoc", "str",
        "mem", "omp_", "_Zd",
    ];
    const NAMES: &str = "printf fprintf sprintf snprintf vsnprintf vfprintf puts fputs putchar fflush fopen \
        fclose fread fwrite fgets fscanf sscanf fseek ftell perror getenv atoi atol atoll atof rand srand \
        exit abort atexit __assert_fail random drand48 time clock gettimeofday clock_gettime sleep usleep free munmap abs labs pow powf exp \
        expf log logf log2 log2f log10 sqrt sqrtf sin sinf cos cosf fabs fabsf ceil ceilf floor floorf";
    let is_of = |api: &&str| {
        symbol.strip_prefix(api).is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    ["cu", "gl", "glu", "glut"].iter().any(is_of)
        || PREFIXES.iter().any(|prefix| symbol.starts_with(prefix))
        || NAMES.split(' ').any(|name| name == symbol)
        || is_standard(symbol) && !symbol.contains("thread")
}

/// Whether a function's result is what the program's user asks for.
pub fn reads_input(symbol: &str) -> bool {
    let name = symbol.trim_start_matches("__isoc23_").trim_start_matches("__isoc99_");
    [
        "ato",
        "strto",
        "scanf",
        "sscanf",
        "fscanf",
        "_ZNSt7__cxx114stoi",
        "_ZNSt7__cxx114stol",
        "_ZNSirs",
    ]
    .iter()
    .any(|start| name.starts_with(start))
}

/// The range of a method of PyTorch's tensors that depends only on the tensor and its arguments.
pub fn tensor_query(symbol: &str) -> Option<Option<(i64, i64)>> {
    let method = ["_ZNK2at10TensorBase", "_ZNK2at6Tensor", "_ZNK5torch6stable6Tensor"]
        .iter()
        .find_map(|class| symbol.strip_prefix(class))?;
    let is = |names: &[&str]| names.iter().any(|name| method.starts_with(name));
    match () {
        () if is(&["4sizeE", "6strideE", "5numelE"]) => Some(Some((0, i64::MAX))),
        () if is(&["3dimE"]) => Some(Some((0, 64))),
        () if is(&["12element_sizeE", "8itemsizeE"]) => Some(Some((1, 16))),
        () if is(&["13is_contiguousE", "7is_cudaE", "7definedE"]) => Some(Some((0, 1))),
        () if is(&[
            "8data_ptr",
            "14const_data_ptr",
            "16mutable_data_ptr",
            "11scalar_typeE",
            "5sizesE",
        ]) =>
        {
            Some(None)
        }
        () => None,
    }
}

/// The properties of a card: the field of `cudaDeviceProp`, the number of its attribute, and its range.
pub const PROPERTIES: [(&str, u64, (i64, i64)); 9] = [
    ("maxThreadsPerBlock", 1, (1024, 1024)),
    ("sharedMemPerBlock", 8, (49152, 49152)),
    ("warpSize", 10, (32, 32)),
    ("multiProcessorCount", 16, (1, 1024)),
    ("maxThreadsPerMultiProcessor", 39, (1024, 2048)),
    ("major", 75, (5, 20)),
    ("minor", 76, (0, 9)),
    ("sharedMemPerMultiprocessor", 81, (49152, 1 << 20)),
    ("sharedMemPerBlockOptin", 97, (49152, 1 << 20)),
];

/// How many of a function's parameters point or refer to constants. A C function's symbol does not
/// say, so its declaration is looked for in the preprocessed source.
pub fn constant_pointers(symbol: &str, source: &str) -> usize {
    let is_constant = |parameter: &&str| {
        parameter.split_once(['*', '&']).is_some_and(|(target, rest)| {
            target.contains("const") && !rest.contains(['*', '<', '>'])
        })
    };
    if symbol.starts_with("_Z") {
        let demangled = cpp_demangle::Symbol::new(symbol)
            .ok()
            .and_then(|parsed| parsed.demangle(&Default::default()).ok());
        let demangled = demangled.unwrap_or_default();
        let Some((list, after)) = demangled.rsplit_once(')') else { return 0 };
        let parameters = list.rsplit_once('(').map_or("", |parts| parts.1).split(',');
        return parameters.filter(is_constant).count() + usize::from(after.contains("const"));
    }
    let call = format!("{symbol}(");
    let is_whole = |&(at, _): &(usize, &str)| {
        !source[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_')
    };
    let found = (!symbol.starts_with("llvm."))
        .then(|| source.match_indices(&call).find(is_whole))
        .flatten();
    let list = found.and_then(|(at, _)| source[at + call.len()..].split(')').next());
    list.unwrap_or_default().split(',').filter(is_constant).count()
}
