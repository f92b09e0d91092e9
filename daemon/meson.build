daemon_sources = []
foreach folder : ['config']
  subdir(folder)
endforeach
