# The programs that the demo and the tests run. `cargo xtask` installs them into target/tools if any is missing.
name: mooring
channels:
  - conda-forge
  - nodefaults
dependencies:
  - actionlint
  - age
  - bubblewrap
  - crane
  - etcd=3.4
  - git
  - gnupg
  - go-sops=3.13
  - kubernetes-client=1.34.3
  - kubernetes-helm=4.2
  - kubernetes-server=1.34.3
  - kustomize=5.8
  - nss_wrapper
  - openssh
  - openssl=3
  - prometheus
