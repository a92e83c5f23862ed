/*
 * Decodes perf's records, from a ring or a file, by the attributes of the event that wrote them.
 * A record is 8-byte aligned and `size` bytes long; nothing else about it is trusted. Results
 * point into the record.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "collectors/process_event.h"
#include "collectors/sample.h"

/* perf keeps at most this many bytes of a build ID. */
#define RECORDED_BUILD_ID_SIZE 20

/* Both return 0 if the record does not say. The ID lies in the same place for all of a file. */
uint64_t record_time(const struct perf_event_header *record, const struct perf_event_attr *attr);
uint64_t record_event_id(const struct perf_event_header *record,
                         const struct perf_event_attr *attr);

/* Returns false if the record is damaged. */
bool record_decode_sample(const struct perf_event_header *record,
                          const struct perf_event_attr *attr, enum machine machine,
                          struct sample *sample);

/* To g_free(). A sample's copy decodes alike, but lacks the room that its stack did not fill. */
struct perf_event_header *record_copy(const struct perf_event_header *record,
                                      const struct perf_event_attr *attr);

/* Returns false if the record is damaged, or is no process event. */
bool record_decode_process_event(const struct perf_event_header *record,
                                 const struct perf_event_attr *attr, struct process_event *event);

/* The number of records that a PERF_RECORD_LOST or PERF_RECORD_LOST_SAMPLES stands for. */
uint64_t record_lost_count(const struct perf_event_header *record);
