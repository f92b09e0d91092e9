common_sources += files(
  'code.c',
  'code_file.c',
  'elf_file.c',
  'kernel.c',
  'layout.c',
  'load.c',
  'saved.c',
  'symbolizer.c',
  'table.c',
)
