package keys

// sameKeys holds the parents whose keys are treated like those of another.
var sameKeys = []struct{ parent, as string }{
	{"services.pre_start", "services"},
	{"services.pre_stop", "services.post_start"},
	{"services.develop.watch.exec", "services.post_start"},
	{"services.build.ulimits", "services.ulimits"},
	{"services.build.secrets", "services.secrets"},
	{"services.configs", "services.secrets"},
	{"configs", "secrets"},
}

const (
	swarmOnly   = "only Swarm reads it"
	windowsOnly = "it is for Windows containers"
	noDevices   = "GPUs and other device requests are not passed on"
)

// rules covers every key that compose-go knows. The manual's tables are made from it.
var rules = []Rule{
	{"", "name services networks volumes secrets configs", Carried, ""},
	{"", "jobs", NoBearing, "a job runs only when it is triggered, and nothing in a sandbox triggers it"},
	{"", "models", NoBearing, "no model is started, and a service that uses one is refused"},

	{"services", "name profiles extends image build platform pull_policy command entrypoint environment env_file working_dir user group_add", Carried, ""},
	{"services", "container_name labels label_file init tty stdin_open restart stop_signal healthcheck depends_on scale deploy develop", Carried, ""},
	{"services", "pre_start post_start pre_stop volumes volumes_from tmpfs secrets configs", Carried, ""},
	{"services", "networks network_mode ports expose links external_links hostname domainname mac_address extra_hosts dns dns_opt dns_search", Carried, ""},
	{"services", "privileged read_only cap_add cap_drop security_opt devices sysctls pid ipc uts userns_mode cgroup cgroup_parent runtime", Carried, ""},
	{"services", "cpus cpu_quota cpu_period cpu_shares cpuset mem_limit mem_reservation memswap_limit pids_limit shm_size oom_score_adj ulimits", Carried, ""},
	{"services", "logging log_driver log_opt attach", NoBearing, "the output of every service is saved with the run"},
	{"services", "stop_grace_period", NoBearing, "the profile's teardown.grace says how long services get to stop"},
	{"services", "pull_refresh_after", NoBearing, "no record is kept of earlier pulls"},
	{"services", "annotations", NoBearing, "nothing in a sandbox reads them"},
	{"services", "cpu_count cpu_percent credential_spec isolation", NoBearing, windowsOnly},
	{"services", "mem_swappiness oom_kill_disable", NoBearing, "engines discard it under cgroup v2"},
	{"services", "blkio_config cpu_rt_period cpu_rt_runtime storage_opt", Refused, "disk and real-time limits are not passed on"},
	{"services", "gpus device_cgroup_rules", Refused, noDevices},
	{"services", "models provider", Refused, "it needs a plugin of Docker Compose"},
	{"services", "use_api_socket", Refused, "the engine's socket and credentials are not handed to containers"},
	{"services", "umask", Refused, "the umask is not passed on; the service's command can set it"},
	{"services", "volume_driver", Refused, "a driver is set on a named volume"},
	{"services", "net dockerfile", Refused, "the key is from version 1 of the Compose format; network_mode and build.dockerfile replace these"},

	{"services.build", "context dockerfile dockerfile_inline args target labels tags platforms pull no_cache no_cache_filter cache_from cache_to", Carried, ""},
	{"services.build", "additional_contexts secrets ssh extra_hosts network shm_size ulimits", Carried, ""},
	{"services.build", "provenance sbom", NoBearing, "a sandbox's image is not published"},
	{"services.build", "isolation", NoBearing, windowsOnly},
	{"services.build", "entitlements privileged", Refused, "a build gets no extra privileges"},
	{"services.build.ssh", "id path", Carried, ""},

	{"services.depends_on", "condition required", Carried, ""},
	{"services.depends_on", "restart", NoBearing, "watch mode replaces what depends on a replaced service in any case"},
	{"services.deploy", "replicas resources restart_policy", Carried, ""},
	{"services.deploy", "mode labels placement endpoint_mode update_config rollback_config", NoBearing, swarmOnly},
	{"services.deploy.resources", "limits reservations", Carried, ""},
	{"services.deploy.resources.limits", "cpus memory pids", Carried, ""},
	{"services.deploy.resources.limits", "devices generic_resources", Refused, noDevices},
	{"services.deploy.resources.reservations", "memory", Carried, ""},
	{"services.deploy.resources.reservations", "cpus pids generic_resources", NoBearing, swarmOnly},
	{"services.deploy.resources.reservations", "devices", Refused, noDevices},
	{"services.deploy.restart_policy", "condition max_attempts", Carried, ""},
	{"services.deploy.restart_policy", "delay window", NoBearing, swarmOnly},
	{"services.develop", "watch", Carried, ""},
	{"services.develop.watch", "path action target exec include ignore initial_sync", Carried, ""},
	{"services.devices", "source target permissions", Carried, ""},
	{"services.env_file", "path required format", Carried, ""},
	{"services.extends", "file service", Carried, ""},
	{"services.healthcheck", "test interval timeout retries start_period start_interval disable", Carried, ""},
	{"services.networks", "aliases ipv4_address ipv6_address mac_address priority use_service_name_alias", Carried, ""},
	{"services.networks", "driver_opts gw_priority interface_name link_local_ips", Refused, "a container joins a network with aliases and addresses only"},
	{"services.ports", "target published host_ip protocol", Carried, ""},
	{"services.ports", "name app_protocol", NoBearing, "it only describes the port"},
	{"services.ports", "mode", NoBearing, swarmOnly},
	{"services.post_start", "command user privileged working_dir environment", Carried, ""},
	{"services.pre_start", "per_replica", Carried, ""},
	{"services.secrets", "source target uid gid mode", Carried, ""},
	{"services.ulimits", "single soft hard", Carried, ""},
	{"services.volumes", "type source target read_only bind volume tmpfs", Carried, ""},
	{"services.volumes", "consistency", NoBearing, "engines no longer read it"},
	{"services.volumes", "image", Refused, "an image cannot be mounted"},
	{"services.volumes.bind", "create_host_path propagation recursive selinux", Carried, ""},
	{"services.volumes.tmpfs", "size mode", Carried, ""},
	{"services.volumes.volume", "nocopy subpath", Carried, ""},
	{"services.volumes.volume", "labels", NoBearing, "nothing in a sandbox reads them"},

	{"networks", "name external driver driver_opts internal enable_ipv4 enable_ipv6 ipam labels", Carried, ""},
	{"networks", "attachable", NoBearing, swarmOnly},
	{"networks.ipam", "driver config", Carried, ""},
	{"networks.ipam", "options", Refused, "addresses come from the engine's default driver, which takes none"},
	{"networks.ipam.config", "subnet gateway ip_range", Carried, ""},
	{"networks.ipam.config", "aux_addresses", Refused, "addresses cannot be set aside, except by ip_range"},

	{"volumes", "name external driver driver_opts labels", Carried, ""},

	{"secrets", "name file environment content", Carried, ""},
	{"secrets", "labels", NoBearing, swarmOnly},
	{"secrets", "external driver driver_opts template_driver", Refused, "only Swarm can provide it; use file or environment"},
}
