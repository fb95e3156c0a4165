site_name: segreg
site_description: Find where a regression changes, at the proven optimum
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            filters: ["!^_"]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Start:
      - tutorial.md
      - choosing.md
      - data.md
      - results.md
      - reports.md
  - Regimes in order:
      - segments.md
      - inference.md
      - robust.md
      - continuous.md
      - thresholds.md
      - recurring.md
      - panels.md
  - Clusters:
      - clusters.md
      - cluster-inference.md
      - cluster-search.md
      - distances.md
      - tubes.md
  - Scale and optimisation:
      - xarray.md
      - many.md
      - linopy.md
      - to-linopy.md
  - Reference:
      - support.md
      - api.md
      - methods.md
      - inference-formulas.md
      - cluster-proofs.md
      - column-generation.md
      - architecture.md
  - Benchmarks:
      - benchmarks/README.md
      - benchmarks/grid.md
      - benchmarks/segments.md
      - benchmarks/robust.md
      - benchmarks/panels.md
      - benchmarks/recurring.md
      - benchmarks/thresholds.md
      - benchmarks/continuous.md
      - benchmarks/many.md
      - benchmarks/tubes.md
      - benchmarks/proofs.md
      - benchmarks/columns.md
      - benchmarks/clusters.md
      - benchmarks/linopy.md
      - benchmarks/defaults.md
      - benchmarks/inference.md
