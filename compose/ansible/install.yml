# Runs the installer for quorate_role with quorate_settings, unless it has run with them and this package already.

- name: Make the folder for the package
  ansible.builtin.file:
    path: "{{ quorate_install_dir }}"
    state: directory
    mode: "0700"

- name: Copy the package and the installer
  ansible.builtin.copy:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0600"
  loop:
    - { src: "{{ quorate_package }}", dest: "{{ quorate_copied_package }}" }
    - { src: "{{ playbook_dir }}/../install.sh", dest: "{{ quorate_install_dir }}/install.sh" }
  loop_control:
    label: "{{ item.dest }}"

- name: Read what is installed
  ansible.builtin.shell:
    cmd: |
      sha256sum <{{ quorate_copied_package | quote }} | cut -d ' ' -f 1
      systemctl is-active --quiet quorate-{{ quorate_role }} && echo running
      [ -e {{ agent_dir | quote }}/host.json -o -e /etc/quorate/credentials.json ] && echo joined
      cat {{ quorate_install_dir | quote }}/{{ quorate_role }}.installed || true
  vars:
    agent_dir: "{{ quorate_settings.QUORATE_DIR | default('/var/lib/quorate', true) }}"
  check_mode: false
  changed_when: false
  register: quorate_found

- name: Run the installer if anything differs
  when: quorate_digest not in quorate_found.stdout_lines or 'running' not in quorate_found.stdout_lines
  vars:
    quorate_digest: "{{ [quorate_found.stdout_lines[:1], quorate_settings] | to_json(sort_keys=true) | hash('sha256') }}"
  block:
    - name: Make a token for this host
      when: quorate_role == 'agent' and 'joined' not in quorate_found.stdout_lines
      delegate_to: "{{ quorate_server_host }}"
      ansible.builtin.command:
        argv: [quorate, access, token, --ttl=1h, --uses=1, "--names={{ quorate_settings.QUORATE_HOST }}"]
      environment: "{{ quorate_operator_environment }}"
      changed_when: true
      failed_when: false
      no_log: true
      register: quorate_token

    - name: Say why there is no token
      when: quorate_token.rc | default(0) != 0
      ansible.builtin.fail:
        msg: "{{ quorate_token.stderr | default(quorate_token.msg, true) }}"

    # A run that fails may have replaced the package, so going back to the recorded one must run the installer too.
    - name: Forget what was installed
      ansible.builtin.file:
        path: "{{ quorate_install_dir }}/{{ quorate_role }}.installed"
        state: absent

    # The token goes in on stdin, where other users cannot read it.
    - name: Run the installer
      ansible.builtin.shell:
        cmd: >-
          read -r QUORATE_JOIN; export QUORATE_JOIN;
          sh {{ quorate_install_dir | quote }}/install.sh {{ quorate_role }} {{ quorate_copied_package | quote }}
          {% for file in quorate_listed_checksums %}
          {% for line in lookup('ansible.builtin.file', file).splitlines()
            if line | trim | regex_replace('^.*[ */]', '') == quorate_package | basename %}
          QUORATE_SHA256={{ line | regex_search('[0-9a-fA-F]{64}') | quote }}
          {% endfor %}
          {% endfor %}
          {% for name, value in quorate_settings.items() %}
          {{ (name ~ '=' ~ (value | to_json if value is boolean else [value] | flatten | join(','))) | quote }}
          {% endfor %}
        stdin: "{{ quorate_token.stdout | default('') }}"
      changed_when: true
      failed_when: false
      no_log: true
      register: quorate_installer

    - name: Say why the installer failed
      when: not ansible_check_mode and quorate_installer.rc | default(1) != 0
      ansible.builtin.fail:
        msg: "{{ quorate_installer.stderr | default(quorate_installer.msg, true) }}"

    - name: Record what was installed
      ansible.builtin.copy:
        content: "{{ quorate_digest }}\n"
        dest: "{{ quorate_install_dir }}/{{ quorate_role }}.installed"
        mode: "0600"
