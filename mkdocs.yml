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
