daemon_sources += files(
  'leases.c',
  'reload.c',
  'service.c',
  'taking.c',
)
