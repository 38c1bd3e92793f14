#pragma once

#include "lib/job/start/applicant.h"

// Whoever starts a job or step sets its limits; a later task may name the same ones, or none.
namespace jobhook::job {

RunState new_run(const Context& context, const Applicant& applicant);
StepState new_step(const Context& context, const Applicant& applicant, std::string name);

void refuse_other_terms(const RunState& run, const config::JobOptions& asked);
void refuse_other_terms(const StepState& step, const config::StepOptions& asked);

record::JobStart start_event(const RunState& run);
record::StepStart start_event(const StepState& step);

}  // namespace jobhook::job
