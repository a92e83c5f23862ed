/* Names one kernel address each time that it is run. */
#include "collectors/bpf/programs/kernel.h"

char name[128];

SEC("syscall")
int profd_name(const __u64 *request)
{
    static const char format[] = "%ps";
    __u64 address = *request;

    return bpf_snprintf(name, sizeof(name), format, &address, sizeof(address)) < 0;
}
