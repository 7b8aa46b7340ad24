# Installs one server and the hosts, and applies cluster files. See "Ansible" in docs/deployment.md.
#
# Groups:    quorate_server, with one machine, and quorate_hosts
# Variables: quorate_package          the archive or the .deb, on the machine that runs Ansible
#            quorate_server_settings  the server's QUORATE_ variables, with at least QUORATE_LISTEN
#            quorate_agent_settings   a host's QUORATE_ variables
#            quorate_cluster_files    the files to apply, in this order
#            quorate_apply_timeout    how long to wait for each file (default: 10m)

- name: Install the server
  hosts: quorate_server
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars_files: [vars.yml]
  vars:
    quorate_role: server
    quorate_settings: "{{ quorate_server_settings }}"
  tasks:
    - name: Check the inventory
      ansible.builtin.assert:
        that:
          - groups.quorate_server | length == 1
          - quorate_package is defined
          - quorate_server_settings.QUORATE_LISTEN is defined
        fail_msg: Name one machine in quorate_server, and set quorate_package and quorate_server_settings.QUORATE_LISTEN.
        quiet: true
    - name: Install the server
      ansible.builtin.import_tasks: install.yml

- name: Install the hosts
  hosts: quorate_hosts
  become: true
  gather_facts: false
  vars_files: [vars.yml]
  vars:
    quorate_role: agent
    quorate_settings: "{{ {'QUORATE_HOST': inventory_hostname_short} | combine(quorate_agent_settings | default({})) }}"
  tasks:
    - name: Install the agent
      ansible.builtin.import_tasks: install.yml

- name: Apply the cluster files
  hosts: quorate_server
  become: true
  gather_facts: false
  vars_files: [vars.yml]
  tasks:
    - name: Apply each file
      ansible.builtin.command:
        argv: "{{ quorate_apply + (['--dry-run'] if ansible_check_mode else []) }}"
        stdin: "{{ lookup('ansible.builtin.file', item) }}"
      vars:
        quorate_apply:
          - quorate
          - apply
          - --file=-
          - --await-hosts
          - --json
          - --timeout={{ quorate_apply_timeout | default('10m') }}
      environment: "{{ quorate_operator_environment }}"
      loop: "{{ quorate_cluster_files | default([]) }}"
      check_mode: false
      register: quorate_applied
      # A dry run changes nothing, so there the plans count.
      changed_when: >-
        quorate_applied.rc == 0 and (
          (quorate_applied.stdout | from_json).clusters | rejectattr('action', 'equalto', 'none') | list | length > 0
          if ansible_check_mode else (quorate_applied.stdout | from_json).changed
        )
