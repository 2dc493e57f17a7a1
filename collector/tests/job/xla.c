#include "xla.h"

#include <nvtx3/nvToolsExtCuda.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

// XLA's payloads are C++ objects: other members lie between the entries, which are not in the schema's order.
struct module_payload {
    char title_text[32];
    nvtxStringHandle_t title, name, sources;
    int32_t id, common_frames;
};

// The schema's second entry is truly at offset 0, which in a schema with no offsets would mean "after the first".
struct op_payload {
    nvtxStringHandle_t hlo, title, sources, called_hlo;
};

struct op {
    const char *title, *sources, *hlo, *called_hlo;
    struct kernel kernel;
    struct op_payload payload;
};

struct module {
    const char *title, *name, *sources;
    int id;
    struct op *ops;
    size_t op_count;
    struct module_payload payload;
};

static struct op train_ops[] = {
    {.title = "Thunk:#name=dense/dot_general,hlo_op=gemm.1,unique_hlo_op_id=11#",
     .sources = "\n- model.py:21[dense]",
     .hlo = "%gemm.1 = f32[64,64] custom-call(%x, %w)",
     .kernel = {"_Z4gemmPKfS0_Pf", 3000000, {8, 4, 1}, {128, 1, 1}, .registers = 64}},
    {.title = "Thunk:#name=dense/relu,hlo_op=fusion.2,unique_hlo_op_id=12#",
     .sources = "\n- model.py:22[dense]",
     .hlo = "%fusion.2 = f32[64,64] fusion(%gemm.1), calls=%relu",
     .called_hlo = "%relu { ROOT %max = maximum(%p, %zero) }",
     .kernel = {"fusion_2", 500000, {32, 1, 1}, {128, 1, 1}, .registers = 16}},
    {.title = "Thunk:#name=loss/reduce_sum,hlo_op=reduce.3,unique_hlo_op_id=13#",
     .sources = "\n- model.py:40[loss]",
     .hlo = "%reduce.3 = f32[] reduce(%fusion.2, %zero)",
     .kernel = {"reduce_3", 250000, {1, 1, 1}, {256, 1, 1}, .registers = 24}},
};

static struct op evaluate_ops[] = {
    {.title = "Thunk:#name=metrics/argmax,hlo_op=reduce.1#",
     .sources = "\n- model.py:55[accuracy]",
     .hlo = "%reduce.1 = s32[64] reduce(%logits, %zero)",
     .kernel = {"reduce_1", 70000, {2, 1, 1}, {32, 1, 1}, .registers = 24}},
};

static struct module train = {
    .title = "XlaModule:#prefix=jit(train_step),hlo_module=jit_train_step,program_id=7#",
    .name = "jit_train_step",
    .sources = "\ntrain.py:90[&lt;module&gt;]",
    .id = 7,
    .ops = train_ops,
    .op_count = COUNT(train_ops),
};

static struct module evaluate = {
    .title = "XlaModule:#hlo_module=jit_evaluate#",
    .name = "jit_evaluate",
    .id = -1,
    .ops = evaluate_ops,
    .op_count = COUNT(evaluate_ops),
};

static nvtxDomainHandle_t domain;
static uint64_t module_schema, op_schema;

// The text is gone once the call returns, so a collector that keeps the pointer reads nonsense.
static nvtxStringHandle_t registered(const char *text) {
    static char copy[256];
    if (!text) return NULL;
    snprintf(copy, sizeof copy, "%s", text);
    nvtxStringHandle_t handle = nvtxDomainRegisterStringA(domain, copy);
    memset(copy, '?', sizeof copy - 1);
    return handle;
}

static uint64_t schema(const char *name, const nvtxPayloadSchemaEntry_t *entries, size_t count, size_t size) {
    nvtxPayloadSchemaAttr_t attributes = {
        .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE,
        .name = name,
        .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
        .entries = entries,
        .numEntries = count,
        .payloadStaticSize = size,
        // Outside the mask. A collector that reads it gives both schemas one id.
        .schemaId = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START,
    };
    return nvtxPayloadSchemaRegister(domain, &attributes);
}

static void register_module(struct module *module) {
    module->payload = (struct module_payload){
        "not part of the schema", registered(module->title), registered(module->name), registered(module->sources),
        module->id, 99,
    };
    for (struct op *op = module->ops; op < module->ops + module->op_count; op++) {
        op->payload = (struct op_payload){
            registered(op->hlo), registered(op->title), registered(op->sources), registered(op->called_hlo),
        };
    }
}

static void register_all(void) {
    enum { STRING = NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE, INT32 = NVTX_PAYLOAD_ENTRY_TYPE_INT32 };
    const nvtxPayloadSchemaEntry_t module_entries[] = {
        {.type = STRING, .name = "Name", .offset = offsetof(struct module_payload, name)},
        {.type = INT32, .name = "Unique ID", .offset = offsetof(struct module_payload, id)},
        {.type = STRING, .name = "Common source locations", .offset = offsetof(struct module_payload, sources)},
    };
    const nvtxPayloadSchemaEntry_t op_entries[] = {
        {.type = STRING, .name = "Source locations", .offset = offsetof(struct op_payload, sources)},
        {.type = STRING, .name = "HLO", .offset = offsetof(struct op_payload, hlo)},
        {.type = STRING, .name = "Called HLO", .offset = offsetof(struct op_payload, called_hlo)},
    };
    domain = nvtxDomainCreateA("TSL");
    module_schema = schema("XlaModule", module_entries, COUNT(module_entries), sizeof(struct module_payload));
    op_schema = schema("XlaInstruction", op_entries, COUNT(op_entries), sizeof(struct op_payload));
    register_module(&train);
    register_module(&evaluate);
}

struct stream *xla_start(uint32_t device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_all);
    driver_init();

    char name[128];
    snprintf(name, sizeof name, "Xla:#global=%u,local=%u,process=0,partition=0#", device, device);
    nvtxNameCuDeviceA(device, name);
    snprintf(name, sizeof name, "XlaLauncher:#global=%u,local=%u,process=0,partition=0#", device, device);
    nvtxNameOsThreadA(gettid(), name);
    struct stream *stream = driver_stream(device);
    nvtxNameCuStreamA((CUstream)stream, "Compute");
    return stream;
}

static void push(nvtxStringHandle_t title, uint64_t schema_id, const void *payload, size_t size) {
    nvtxPayloadData_t data = {schema_id, size, payload};
    nvtxEventAttributes_t attributes = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
        .message.registered = title,
        .payloadType = NVTX_PAYLOAD_TYPE_EXT,
        .payload.ullValue = (uintptr_t)&data,
        .reserved0 = 1,
    };
    nvtxDomainRangePushEx(domain, &attributes);
}

// XLA takes a null domain to mean that nobody listens, and then makes no ranges.
static void execute(const struct module *module, struct stream *stream) {
    if (domain) push(module->payload.title, module_schema, &module->payload, sizeof module->payload);
    for (const struct op *op = module->ops; op < module->ops + module->op_count; op++) {
        if (domain) push(op->payload.title, op_schema, &op->payload, sizeof op->payload);
        driver_launch(stream, &op->kernel);
        if (domain) nvtxDomainRangePop(domain);
    }
    if (domain) nvtxDomainRangePop(domain);
}

void xla_train_step(struct stream *stream) { execute(&train, stream); }

void xla_evaluate(struct stream *stream) { execute(&evaluate, stream); }
