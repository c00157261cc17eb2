# Everything that a build needs, from conda-forge and without root. docs/install.md has the commands.
name: mgpu
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake>=3.22
  - ninja
  - pkg-config
  - c-compiler
  - cxx-compiler
  - fortran-compiler
  - jansson
  - libpng
  - libzip
  - hdf5
  - libnetcdf
  - protobuf-c
  - zlib
  # For ranks under mpirun. Leave it out to use the cluster's own MPI.
  - openmpi
  # Leave these out to build for the CPU only. CUDA 12 runs on every driver from 525 on.
  - cuda-version=12
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcurand-dev
  - nccl
  - cudnn=9
