#pragma once

#include <string>
#include <vector>

#include "lib/job/store/context.h"
#include "lib/job/store/run.h"
#include "lib/shm/segment.h"

// The segments in a job's /dev/shm.
namespace jobhook::job {

// Refuses a name that the run has with another size or back end, and sizes that can't fit.
void refuse_unless_segments_fit(const RunState& run, const std::vector<config::Segment>& wanted);

// Makes one, charged to the job. The caller has the job's lock, and the run has its /dev/shm.
void add_segment(Run& run, const config::Segment& segment);

// For `jobhook segment`.
void create_segment(const Context& context, Run& run, const config::Segment& segment);
std::vector<shm::SegmentFile> list_segments(const Run& run);
void unlink_segment(Run& run, const std::string& name);

}  // namespace jobhook::job
