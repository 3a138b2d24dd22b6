package runners

// Network is a network to create. Its containers find each other by name and alias.
type Network struct {
	Name     string            `json:"name"`
	Driver   string            `json:"driver,omitempty"`
	Options  map[string]string `json:"options,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Internal bool              `json:"internal,omitempty"`
	IPv6     bool              `json:"ipv6,omitempty"`
	Subnets  []Subnet          `json:"subnets,omitempty"`
	// NoGateway asks that the host have no address on it, where that can be had. Even from an
	// internal network, that address leads to whatever listens on all of the host's.
	NoGateway bool `json:"no_gateway,omitempty"`
	// Hosts, if set, gives an internal network a gateway of the runner's to outside names: see [EngineInfo.Gateway].
	// That is the name server of its containers, and the engine must pass no query on to any other.
	Hosts *HostRules `json:"hosts,omitempty"`
}

// Subnet is a fixed address range of a [Network].
type Subnet struct {
	CIDR    string `json:"cidr"`
	Gateway string `json:"gateway,omitempty"`
	// Range is the part of CIDR that addresses are handed out from.
	Range string `json:"range,omitempty"`
}

// Volume is a named volume to create.
type Volume struct {
	Name    string            `json:"name"`
	Driver  string            `json:"driver,omitempty"`
	Options map[string]string `json:"options,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
}
