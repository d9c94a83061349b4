# conda env create -f environment.yml && conda activate qgnb && qgnb build
name: qgnb
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - cxx-compiler # For energyflow's wasserstein
  - pip
  - pip: # conda-forge has no energyflow, and its PyTorch and numba are older than qgnb needs.
      - -e .[test,lab]
