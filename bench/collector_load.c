// Loads the collector: load text|payload|launch COUNT PER_SECOND.
//
// It makes COUNT NVTX ranges or kernel launches, in bursts with rests between them so that no buffer overflows. It
// prints the mean nanoseconds of one, rests left out, and then the CPU seconds and the peak KiB of the whole process.

#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../collector/tests/standin/driver.h"

enum { BURST = 1000, KERNELS = 200 };

static nvtxDomainHandle_t domain;
static nvtxEventAttributes_t op;
static struct stream *stream;
static struct kernel kernels[KERNELS];

static void text_range(void) {
    nvtxRangePushA("aten::addmm, op_id = 1234");
    nvtxRangePop();
}

static void payload_range(void) {
    nvtxDomainRangePushEx(domain, &op);
    nvtxDomainRangePop(domain);
}

// Kernels repeat in order, as in a training step, and their durations vary, so that the output does not compress away.
static void launch(void) {
    static unsigned next, seed;
    struct kernel *kernel = &kernels[next++ % KERNELS];
    kernel->ns = 500 + rand_r(&seed) % 1000;
    driver_launch(stream, kernel);
}

// As XLA annotates an op: a registered title, and a payload of three registered strings.
static void prepare_op(void) {
    static const char *const names[] = {"Source locations", "HLO", "Called HLO"};
    static nvtxStringHandle_t strings[3];
    static nvtxPayloadData_t data[1];
    nvtxPayloadSchemaEntry_t entries[3];
    domain = nvtxDomainCreateA("TSL");
    for (int index = 0; index < 3; index++) {
        strings[index] = nvtxDomainRegisterStringA(domain, names[index]);
        entries[index] = (nvtxPayloadSchemaEntry_t){
            .type = NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE,
            .name = names[index],
            .offset = index * sizeof *strings,
        };
    }
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE,
        .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
        .entries = entries,
        .numEntries = 3,
        .payloadStaticSize = sizeof strings,
    };
    data[0] = (nvtxPayloadData_t){nvtxPayloadSchemaRegister(domain, &schema), sizeof strings, strings};
    op = (nvtxEventAttributes_t){
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
        .message.registered = nvtxDomainRegisterStringA(domain, "Thunk:#name=dense/relu,hlo_op=fusion.2#"),
    };
    NVTX_PAYLOAD_EVTATTR_SET_MULTIPLE(op, data);
}

static void prepare_kernels(void) {
    static char names[KERNELS][64];
    driver_overhead_ns = 0;
    driver_init();
    stream = driver_stream(0);
    for (int index = 0; index < KERNELS; index++) {
        snprintf(names[index], sizeof *names, "_ZN2at6native18elementwise_kernelILi%dEfEEviPT0_", index);
        kernels[index] = (struct kernel){names[index], 0, {index + 1, 1, 1}, {128, 1, 1}, 16 + index % 48, 0, 0};
    }
}

static double mean_ns(void (*work)(void), long count, long per_second) {
    uint64_t began = driver_now(), busy = 0;
    for (long done = 0; done < count;) {
        uint64_t start = driver_now();
        for (int index = 0; index < BURST && done < count; index++, done++) work();
        uint64_t end = driver_now(), due = began + done * 1000000000 / per_second;
        busy += end - start;
        if (end < due) usleep((due - end) / 1000);
    }
    return (double)busy / count;
}

static void load(const char *kind, long count, long per_second) {
    void (*work)(void) = !strcmp(kind, "launch") ? launch : !strcmp(kind, "payload") ? payload_range : text_range;
    if (work == launch) prepare_kernels();
    else prepare_op();
    printf("%f\n", mean_ns(work, count, per_second));
    if (stream) driver_stream_sync(stream);
}

// The load runs in a child, so that its cost includes what the collector does at exit. The parent never loads that.
int main(int count, char **arguments) {
    if (count != 4) return EXIT_FAILURE;
    pid_t child = fork();
    if (child == 0) {
        load(arguments[1], atol(arguments[2]), atol(arguments[3]));
        return EXIT_SUCCESS;
    }
    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) != child || status != 0) return EXIT_FAILURE;
    double microseconds = usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    printf("%f %ld\n", usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + microseconds / 1e6, usage.ru_maxrss);
    return EXIT_SUCCESS;
}
