# A change to any file can break a quote, deletions too, so both hooks always run. Neither starts an example.
- id: arena
  name: arena coverage and drift
  description: Every quoted file is run or exempt, and pages show the text that runs.
  entry: arena run coverage drift
  language: python
  pass_filenames: false
  always_run: true
- id: arena-tailor
  name: arena tailor --check
  description: Says what target or exemption a newly quoted file should get.
  entry: arena tailor --check
  language: python
  pass_filenames: false
  always_run: true
