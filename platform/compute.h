/* Confinement for a helper program that only turns untrusted bytes into other bytes. */
#pragma once

/*
 * Leaves the process its memory, and writes to the descriptors that it has. Any other call gets
 * ENOSYS. It dumps no core, and is killed after `cpu_seconds`.
 */
int confine_to_computing(unsigned int cpu_seconds);
