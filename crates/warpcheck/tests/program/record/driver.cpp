// A stand-in for the CUDA driver and CUPTI, and a program that launches through it. It is compiled
// against NVIDIA's headers, so it checks the recorder's layouts and callback numbers too.
#include <cupti.h>
#include <dlfcn.h>
#include <signal.h>

#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>
#include <vector>

struct CUfunc_st {
    const char *name;
    std::vector<size_t> offsets, sizes;
    bool is_kernel;
};
struct CUgraphNode_st {
    CUgraphNodeType type;
    CUDA_KERNEL_NODE_PARAMS launch;
    CUgraph child;
};
struct CUgraph_st {
    std::vector<CUgraphNode> nodes;
};

static CUpti_CallbackFunc callback;
static std::set<CUpti_CallbackId> enabled;
static const CUstream blocking = CUstream(16), apart = CUstream(32), captured = CUstream(48);
alignas(4096) static char memory[2][4096];

static CUresult result(bool fine) { return fine ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }
static CUresult parameter(CUfunction f, size_t index, size_t *offset, size_t *size) {
    if (index < f->sizes.size()) *offset = f->offsets[index], *size = f->sizes[index];
    return result(index < f->sizes.size());
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *, CUpti_CallbackFunc given, void *) {
    callback = given;
    return getenv("PROFILED") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}
CUptiResult cuptiEnableCallback(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain, CUpti_CallbackId id) {
    return enabled.insert(id), CUPTI_SUCCESS;
}
CUresult cuFuncGetName(const char **name, CUfunction f) { return *name = f->name, result(!f->is_kernel); }
CUresult cuKernelGetName(const char **name, CUkernel k) { return *name = CUfunction(k)->name, CUDA_SUCCESS; }
CUresult cuFuncGetParamInfo(CUfunction f, size_t i, size_t *offset, size_t *size) {
    return f->is_kernel ? result(false) : parameter(f, i, offset, size);
}
CUresult cuKernelGetParamInfo(CUkernel k, size_t i, size_t *offset, size_t *size) {
    return parameter(CUfunction(k), i, offset, size);
}
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute id, CUfunction) {
    return *value = id == CU_FUNC_ATTRIBUTE_BINARY_VERSION ? 90 : 0, CUDA_SUCCESS;
}
CUresult cuKernelGetAttribute(int *value, CUfunction_attribute id, CUkernel, CUdevice) {
    return cuFuncGetAttribute(value, id, nullptr);
}
CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0, CUDA_SUCCESS; }
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute *id, void **data, CUdeviceptr address) {
    if (address - CUdeviceptr(memory) >= sizeof memory) return CUDA_SUCCESS;
    if (id[0] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) *(CUdeviceptr *)data[0] = address & ~4095ull;
    if (id[1] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) *(size_t *)data[1] = 4096;
    return CUDA_SUCCESS;
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    return *status = CUstreamCaptureStatus(stream == captured), CUDA_SUCCESS;
}
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    if (nodes) std::copy(graph->nodes.begin(), graph->nodes.end(), nodes);
    return *count = graph->nodes.size(), CUDA_SUCCESS;
}
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) { return *type = node->type, CUDA_SUCCESS; }
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *graph) { return *graph = node->child, CUDA_SUCCESS; }
CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *launch) {
    return *launch = node->launch, CUDA_SUCCESS;
}
CUresult cuGraphKernelNodeGetAttribute(CUgraphNode, CUkernelNodeAttrID, CUkernelNodeAttrValue *) { return CUDA_SUCCESS; }

static void report(CUpti_CallbackId id, const void *parameters, CUresult status) {
    for (auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
        CUpti_CallbackData data{site, "", parameters, &status};
        if (enabled.count(id)) callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    }
}
#define CALL_WITH(status, name, ...) \
    { name##_params parameters{__VA_ARGS__}; report(CUPTI_DRIVER_TRACE_CBID_##name, &parameters, status); }
#define CALL(...) CALL_WITH(CUDA_SUCCESS, __VA_ARGS__)

static CUfunc_st shift{"_Z5shiftPiPKii", {0, 8, 16}, {8, 8, 4}, true};
static struct { char *to, *from; int n; } values{memory[1], memory[0], 7};
static void *each[] = {&values.to, &values.from, &values.n};

static void launch_shift(unsigned block) { CALL(cuLaunchKernel, &shift, 1, 1, 1, block, 1, 1, 0, nullptr, each) }

static void launch_in_every_way() {
    for (int repeat = 0; repeat < 3; repeat++) launch_shift(32);
    CALL_WITH(CUDA_ERROR_INVALID_VALUE, cuLaunchKernel, &shift, 1, 1, 1, 9999, 1, 1, 0, nullptr, each)
    CALL(cuLaunchCooperativeKernel, &shift, 2, 1, 1, 32, 1, 1, 0, nullptr, each)
    CUlaunchAttribute attributes[] = {{CU_LAUNCH_ATTRIBUTE_PRIORITY}, {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}};
    attributes[1].value.clusterDim = {2, 1, 1};
    CUlaunchConfig configuration{4, 1, 1, 32, 1, 1, 512, nullptr, attributes, 2};
    size_t size = sizeof values;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &values, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    CALL(cuLaunchKernelEx_ptsz, &configuration, &shift, nullptr, extra)

    auto node = [](unsigned block) {
        return CUgraphNode_st{CU_GRAPH_NODE_TYPE_KERNEL, {nullptr, 1, 1, 1, block, 1, 1, 0, each, nullptr, CUkernel(&shift)}};
    };
    CUgraphNode_st in_child = node(64), in_branch = node(96), branch{CU_GRAPH_NODE_TYPE_CONDITIONAL};
    CUgraph_st child{{&in_child}}, body{{&in_branch}};
    CUgraphNode_st parent{CU_GRAPH_NODE_TYPE_GRAPH, {}, &child};
    CUgraph_st graph{{&parent, &branch}};
    CUgraphNode added = &branch;
    CUgraph bodies[] = {&body};
    CUgraphNodeParams conditional{CU_GRAPH_NODE_TYPE_CONDITIONAL};
    conditional.conditional.size = 1, conditional.conditional.phGraph_out = bodies;
    CALL(cuGraphAddNode_v2, &added, &graph, nullptr, nullptr, 0, &conditional)
    CALL(cuGraphInstantiateWithFlags, nullptr, &graph)
    auto changed = node(128).launch;
    CALL(cuGraphExecKernelNodeSetParams_v2, nullptr, &in_child, &changed)

    struct { long n; char *inside, *end; void *host; } fields{1l << 40, memory[1] + 260, memory[1] + 4096, &size};
    CUfunc_st wide{"wide", {0}, {sizeof fields}};
    void *argument = &fields;
    CALL(cuLaunchKernel, &wide, 1, 1, 1, 1, 1, 1, 0, nullptr, &argument)
}

static void launch_loaded(const char *path) {
    static CUfunc_st loaded{"loaded", {0, 8, 16}, {8, 8, 4}};
    std::string image(4096, 0);
    if (!fread(image.data(), 1, image.size(), fopen(path, "r"))) abort();
    CUmodule module = CUmodule(&image);
    CUfunction function = &loaded;
    CALL(cuModuleLoadData, &module, image.data())
    CALL(cuModuleGetFunction, &function, module, "loaded")
    CALL(cuLaunchKernel, function, 1, 1, 1, 32, 1, 1, 0, nullptr, each)
    CALL(cuModuleUnload, module)
}

static void launch_across_a_reset() {
    CUlaunchAttribute attributes[] = {{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}, {CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION}};
    attributes[0].value.clusterDim = {2, 1, 1}, attributes[1].value.preferredClusterDim = {4, 1, 1};
    CUlaunchConfig configuration{8, 1, 1, 32, 1, 1, 0, nullptr, attributes, 2};
    CALL(cuLaunchKernelEx, &configuration, &shift, each)
    CALL(cuDevicePrimaryCtxReset_v2, 0)
    shift.name = "successor";
    launch_shift(32);
}

static void launch_with_a_map() {
    struct { int n; CUtensorMap map; } fields{7};
    cuuint32_t box[] = {64, 8}, steps[] = {1, 1};
    fields.map.opaque[1] = 5;
    CALL(cuTensorMapEncodeTiled, &fields.map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, memory[0], nullptr, nullptr, box, steps)
    CUfunc_st mapped{"mapped", {0}, {sizeof fields}};
    void *argument = &fields;
    CALL(cuLaunchKernel, &mapped, 1, 1, 1, 1, 1, 1, 0, nullptr, &argument)
}

// One letter for each call. A digit is a launch of that many warps, on the stream that the last capital names.
static void use_streams(const std::string &calls) {
    CUstream stream = blocking;
    CALL(cuStreamCreate, &stream, CU_STREAM_DEFAULT)
    for (CUstream other : {apart, captured}) CALL(cuStreamCreateWithPriority, &other, CU_STREAM_NON_BLOCKING, 0)
    const CUevent event = CUevent(64);
    const CUdeviceptr device = CUdeviceptr(memory);
    CUlaunchAttribute dependent{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    char pageable[1];
    for (char call : calls) {
        CUlaunchConfig configuration{1, 1, 1, 32u * (call - '0'), 1, 1, 0, stream, &dependent, 1};
        switch (call) {
        case 'L': stream = nullptr; break;
        case 'B': stream = blocking; break;
        case 'N': stream = apart; break;
        case 'G': stream = captured; break;
        case 'T': stream = CU_STREAM_PER_THREAD; break;
        case 'p': dependent.value.programmaticStreamSerializationAllowed = 1; break;
        case 'r': CALL(cuEventRecord, event, stream) break;
        case 'w': CALL(cuStreamWaitEvent, stream, event, 0) break;
        case 'e': CALL(cuEventSynchronize, event) break;
        case 's': CALL(cuStreamSynchronize, stream) break;
        case 't': CALL(cuStreamSynchronize_ptsz, nullptr) break;
        case 'q': CALL_WITH(CUDA_ERROR_NOT_READY, cuStreamQuery, stream) break;
        case 'd': CALL(cuCtxSynchronize_v2, nullptr) break;
        case 'c': CALL(cuMemcpyDtoH_v2, pageable, device, 1) break;
        case 'a': CALL(cuMemcpyDtoHAsync_v2, pageable, device, 1, stream) break;
        case 'i': CALL(cuMemcpyDtoHAsync_v2, memory[1], device, 1, stream) break;
        case 'm': CALL(cuMemsetD2D8Async, device, 1, 0, 1, 1, stream) break;
        case 'f': CALL(cuLaunchHostFunc, stream) break;
        case 'v': CALL(cuStreamWaitValue32_v2, stream) break;
        default: CALL(cuLaunchKernelEx, &configuration, &shift, each)
        }
    }
}

// Each argument is one step.
extern "C" int play(int count, char **steps) {
    ((int (*)())dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))();
    for (int i = 1; i < count; i++) {
        std::string step = steps[i];
        if (step == "everything") launch_in_every_way();
        if (step == "apart") launch_shift(32);
        if (step == "overlapping") values.to = memory[0] + 4, launch_shift(32);
        if (step == "counting") for (values.n = 0; values.n < 100; values.n++) launch_shift(32);
        if (step == "load") launch_loaded(steps[++i]);
        if (step == "reset") launch_across_a_reset();
        if (step == "map") launch_with_a_map();
        if (step == "streams") use_streams(steps[++i]);
        if (step == "crash") raise(SIGKILL);
    }
    return 0;
}
