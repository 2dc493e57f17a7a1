#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

enum { FLOOD_THREADS = 4 };

static nvtxEventAttributes_t titled(const char *title) {
    return (nvtxEventAttributes_t){
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = title,
    };
}

// Pushes and pops give the depth of their range. Both titles are at one address.
static void nested(void) {
    char title[16] = "outer";
    CHECK(nvtxRangePushA(title) == 0);
    strcpy(title, "inner");
    CHECK(nvtxRangePushA(title) == 1);
    nvtxMarkA("instant");
    CHECK(nvtxRangePop() == 1);
    CHECK(nvtxRangePop() == 0);
}

// Each domain has its own stack, so these two ranges cross.
static void crossing(nvtxDomainHandle_t domain) {
    nvtxEventAttributes_t attributes = titled("crossing early");
    CHECK(nvtxDomainRangePushEx(domain, &attributes) == 0);
    CHECK(nvtxRangePushA("crossing late") == 0);
    nvtxDomainRangePop(nvtxDomainCreateA("loader"));
    nvtxMarkA("crossing between");
    nvtxRangePop();
}

static void *end_range(void *id) {
    nvtxNameOsThreadW(gettid(), L"Ender \u00e9");
    nvtxMarkA("handed before");
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    nvtxMarkA("handed after");
    return NULL;
}

static void handed_over(void) {
    nvtxRangeId_t id = nvtxRangeStartA("handed over");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, end_range, &id) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

// One number names a different category in each domain.
static void categories(nvtxDomainHandle_t domain) {
    nvtxNameCategoryA(1, "compute");
    nvtxDomainNameCategoryA(domain, 1, "disk");
    nvtxEventAttributes_t attributes = titled("category default");
    attributes.category = 1;
    attributes.payloadType = NVTX_PAYLOAD_TYPE_INT32;
    attributes.payload.ullValue = UINT64_C(0x12345678) << 32;
    attributes.payload.iValue = -3;
    nvtxMarkEx(&attributes);
    attributes.message.ascii = "category loader";
    attributes.payloadType = NVTX_PAYLOAD_TYPE_DOUBLE;
    attributes.payload.dValue = 0.5;
    nvtxDomainMarkEx(domain, &attributes);
}

static void wide(void) {
    nvtxRangePushW(L"wide push \u03bb");
    nvtxRangePop();
    nvtxRangeEnd(nvtxRangeStartW(L"wide start \u6f22"));
    nvtxMarkW(L"wide mark \U0001f680");
    nvtxDomainHandle_t domain = nvtxDomainCreateW(L"dom\u00e4ne");
    nvtxEventAttributes_t attributes = titled(NULL);
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringW(domain, L"wide registered \u00df");
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &attributes));
}

// A schema with the caller's own id and no offsets, which means C's layout.
static void natural_layout(nvtxDomainHandle_t domain) {
    struct { uint8_t shard; double seconds; int16_t delta; } batch = {3, 1.25, -2};
    const nvtxPayloadSchemaEntry_t entries[] = {
        {.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT8, .name = "shard"},
        {.type = NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE, .name = "seconds"},
        {.type = NVTX_PAYLOAD_ENTRY_TYPE_SHORT, .name = "delta"},
    };
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID,
        .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
        .entries = entries,
        .numEntries = 3,
        .payloadStaticSize = sizeof batch,
        .schemaId = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 5,
    };
    CHECK(nvtxPayloadSchemaRegister(domain, &schema) == schema.schemaId);
    nvtxPayloadData_t data[] = {{schema.schemaId, sizeof batch, &batch}};
    nvtxEventAttributes_t attributes = titled("batch");
    NVTX_PAYLOAD_EVTATTR_SET_MULTIPLE(attributes, data);
    nvtxDomainMarkEx(domain, &attributes);
}

void annotations(void) {
    nvtxNameOsThreadA(gettid(), "Main");
    nvtxDomainHandle_t domain = nvtxDomainCreateA("loader");
    CHECK(domain);
    nested();
    crossing(domain);
    handed_over();
    categories(domain);
    wide();
    natural_layout(domain);
}

static void *make_marks(void *count) {
    char title[256];
    memset(title, 'x', sizeof title - 1);
    title[sizeof title - 1] = 0;
    for (int mark = 0; mark < *(int *)count; mark++) nvtxMarkA(title);
    return NULL;
}

void flood(int marks) {
    pthread_t threads[FLOOD_THREADS];
    for (int index = 0; index < FLOOD_THREADS; index++) {
        CHECK(pthread_create(&threads[index], NULL, make_marks, &marks) == 0);
    }
    for (int index = 0; index < FLOOD_THREADS; index++) CHECK(pthread_join(threads[index], NULL) == 0);
}
