install_data('armtraced.conf', install_dir: get_option('sysconfdir') / 'armtrace')
