// An injection library that takes CUPTI's buffers and reads none, to show what the stand-in costs by itself.

#include <cupti.h>

static void request(uint8_t **buffer, size_t *size, size_t *max_records) {
    // The stand-in asks for a buffer only when it has returned the last.
    static _Alignas(8) uint8_t only[4 << 20];
    *buffer = only;
    *size = sizeof only;
    *max_records = 0;
}

static void complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
    (void)context, (void)stream, (void)buffer, (void)size, (void)valid;
}

int InitializeInjection(void) {
    return cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM) == CUPTI_SUCCESS &&
           cuptiActivityRegisterCallbacks(request, complete) == CUPTI_SUCCESS &&
           cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS &&
           cuptiActivityEnable(CUPTI_ACTIVITY_KIND_DRIVER) == CUPTI_SUCCESS;
}
