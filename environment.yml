# The programs that the demo and the tests run. `cargo xtask` installs them into target/tools if any is missing.
name: mooring
channels:
  - conda-forge
  - nodefaults
dependencies:
  - etcd=3.4
  - git
  - kubernetes-client=1.34.3
  - kubernetes-helm=4.2
  - kubernetes-server=1.34.3
  - openssl=3
  - prometheus
