common_sources += files(
  'cpus.c',
  'kernel.c',
  'missing_spe.c',
  'notes.c',
  'pmu.c',
  'privilege.c',
  'refusal.c',
)
