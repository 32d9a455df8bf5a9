/* Workers on a Slurm cluster, as the rest of the scheduler sees them. They run in a directory that the nodes
 * share, which stands for the data directory: large inputs are copied there, and large outputs back. */
#pragma once

#include "src/daemon/device.h"

/* Sets scheduler->cluster, which must be closed whatever the result. */
MUST_USE enum status cluster_open(struct scheduler *scheduler, struct error *err);
void cluster_start(struct cluster *cluster);
/* Once the scheduler is stopping. Cancels the allocations, and waits until their devices are gone. */
void cluster_close(struct cluster *cluster);

/* These two are called under the mutex, and the rest not. */
bool cluster_is_failing(const struct cluster *cluster);
void shared_files_release(struct attempt *attempt);

/* Ends the device's allocation, once its jobs have had time to save. */
void allocation_give_up(const struct device *device);

/* Copies the files that an order names, unless they are there. ERR_CANCELLED once `goes_on` says no. */
MUST_USE enum status shared_files_export(struct attempt *attempt, const struct frame *order,
                                         bool (*goes_on)(struct attempt *), struct error *err);
/* Copies the files that a checkpoint or an end names to the attempt's own directory. */
MUST_USE enum status shared_outputs_import(const struct attempt *attempt, const struct frame *frame,
                                           struct error *err);
void shared_outputs_remove(const struct attempt *attempt);
