- id: warpcheck
  name: warpcheck verify
  description: Looks for races in the changed kernels. pre-commit builds Warpcheck, which needs Rust.
  language: python
  entry: sh -c 'warpcheck setup nvcc z3 >/dev/null && exec warpcheck verify "$@"' warpcheck
  args: [--fail-on, violated]
  files: \.(cu|cl|ptx)$
  require_serial: true

- id: warpcheck-system
  name: warpcheck verify
  description: The same, with the `warpcheck` that is on the path.
  language: system
  entry: warpcheck verify
  args: [--fail-on, violated]
  files: \.(cu|cl|ptx)$
  require_serial: true
