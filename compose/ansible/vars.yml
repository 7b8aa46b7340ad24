# Values that the plays derive from the inventory.

quorate_server_host: "{{ groups.quorate_server[0] }}"
quorate_server_dir: "{{ hostvars[quorate_server_host].quorate_server_settings.QUORATE_DIR | default('/var/lib/quorate-server', true) }}"
quorate_operator_environment:
  QUORATE_CREDENTIALS: "{{ quorate_server_dir }}/operator.json"
  # Some systems leave /usr/local/bin out of the PATH of sudo.
  PATH: /usr/local/bin:/usr/bin:/bin

# The package is kept on each machine, so that a later run need not copy it again.
quorate_install_dir: /var/lib/quorate-install
quorate_copied_package: "{{ quorate_install_dir }}/quorate{{ '.deb' if quorate_package.endswith('.deb') else '.tar.gz' }}"
quorate_listed_checksums: >-
  {{ query('ansible.builtin.fileglob', (quorate_package | dirname | default('.', true)) ~ '/SHA256SUMS') }}
