common_sources += files(
  'elf_file.c',
  'kernel.c',
  'load.c',
  'saved.c',
  'symbolizer.c',
  'table.c',
)
