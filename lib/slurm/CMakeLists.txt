# The plugin that slurmstepd loads. jobhook itself needs only protocol.h.
add_library(jobhook_slurm_protocol INTERFACE)
jobhook_headers(jobhook_slurm_protocol lib/slurm)

add_library(slurm MODULE plugin.c)
set_target_properties(slurm PROPERTIES PREFIX "" C_STANDARD 99 C_VISIBILITY_PRESET default
                                       LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/jobhook)
install(TARGETS slurm DESTINATION lib/jobhook)
