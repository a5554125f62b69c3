# For experiments that run generated code:
#
#   docker compose -f compose.yaml -f deploy/compose.sandbox.yaml up --detach --wait
#
# bubblewrap makes user namespaces and mounts a /proc, and Docker's defaults forbid both. This lifts
# those defaults, so more of the kernel is within reach of the containers. They still have no root
# and no capability. Without it, such an experiment is refused, and never run outside a sandbox.
services:
  # It tries the sandbox when it checks an experiment.
  server: &bubblewrap
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
  worker: *bubblewrap
