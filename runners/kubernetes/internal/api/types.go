package api

import "time"

// These types hold the fields that cuebox uses, under their usual names. The whole API would double the program.

// Meta is an object's metadata.
type Meta struct {
	Name              string            `json:"name,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	OwnerReferences   []Owner           `json:"ownerReferences,omitempty"`
	CreationTimestamp time.Time         `json:"creationTimestamp,omitzero"`
	DeletionTimestamp time.Time         `json:"deletionTimestamp,omitzero"`
}

// Owner is an object with which another is deleted.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

// List is the answer to a request for many objects.
type List[Item any] struct {
	Meta  Meta   `json:"metadata"`
	Items []Item `json:"items"`
}

// Pod is a core/v1 Pod.
type Pod struct {
	Meta   Meta      `json:"metadata"`
	Spec   PodSpec   `json:"spec"`
	Status PodStatus `json:"status,omitzero"`
}

// PodSpec is what a [Pod] is to be.
type PodSpec struct {
	Containers                    []Container       `json:"containers"`
	Volumes                       []Volume          `json:"volumes,omitempty"`
	RestartPolicy                 string            `json:"restartPolicy"`
	TerminationGracePeriodSeconds int               `json:"terminationGracePeriodSeconds"`
	AutomountServiceAccountToken  bool              `json:"automountServiceAccountToken"`
	EnableServiceLinks            bool              `json:"enableServiceLinks"`
	Hostname                      string            `json:"hostname,omitempty"`
	NodeSelector                  map[string]string `json:"nodeSelector,omitempty"`
	ImagePullSecrets              []Named           `json:"imagePullSecrets,omitempty"`
	SecurityContext               PodSecurity       `json:"securityContext,omitzero"`
	Affinity                      Affinity          `json:"affinity,omitzero"`
	TopologySpreadConstraints     []Spread          `json:"topologySpreadConstraints,omitempty"`
}

// Named refers to an object of the namespace, or a type.
type Named struct {
	Name string `json:"name"`
}

// PodSecurity is a pod's securityContext.
type PodSecurity struct {
	SupplementalGroups []int64  `json:"supplementalGroups,omitempty"`
	Sysctls            []Sysctl `json:"sysctls,omitempty"`
	SeccompProfile     Profile  `json:"seccompProfile,omitzero"`
}

// Sysctl is a kernel setting.
type Sysctl struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Profile is a seccomp profile.
type Profile struct {
	Type string `json:"type"`
}

// Affinity puts a pod beside others.
type Affinity struct {
	PodAffinity struct {
		Required []Placement `json:"requiredDuringSchedulingIgnoredDuringExecution,omitempty"`
	} `json:"podAffinity"`
}

// Placement is the places, such as nodes, of the pods with some labels.
type Placement struct {
	TopologyKey   string   `json:"topologyKey"`
	LabelSelector Selector `json:"labelSelector"`
}

// Selector picks objects by their labels.
type Selector struct {
	MatchLabels map[string]string `json:"matchLabels"`
}

// Spread evens out the number of pods over places.
type Spread struct {
	Placement
	MaxSkew           int    `json:"maxSkew"`
	WhenUnsatisfiable string `json:"whenUnsatisfiable"`
}

// Container is one of a pod's.
type Container struct {
	Name                     string        `json:"name"`
	Image                    string        `json:"image"`
	ImagePullPolicy          string        `json:"imagePullPolicy,omitempty"`
	Command                  []string      `json:"command,omitempty"`
	WorkingDir               string        `json:"workingDir,omitempty"`
	Stdin                    bool          `json:"stdin,omitempty"`
	TTY                      bool          `json:"tty,omitempty"`
	VolumeMounts             []VolumeMount `json:"volumeMounts,omitempty"`
	Resources                Resources     `json:"resources,omitzero"`
	SecurityContext          Security      `json:"securityContext,omitzero"`
	Lifecycle                Lifecycle     `json:"lifecycle,omitzero"`
	TerminationMessagePolicy string        `json:"terminationMessagePolicy,omitempty"`
}

// Lifecycle holds a container's hook.
type Lifecycle struct {
	PostStart struct {
		Exec struct {
			Command []string `json:"command"`
		} `json:"exec"`
	} `json:"postStart"`
}

// Resources is what a container or a claim asks for.
type Resources struct {
	Requests Quantities `json:"requests,omitzero"`
	Limits   Quantities `json:"limits,omitzero"`
}

// Quantities are written as in "250m" and "64Mi".
type Quantities struct {
	CPU     string `json:"cpu,omitempty"`
	Memory  string `json:"memory,omitempty"`
	Storage string `json:"storage,omitempty"`
}

// Security is a container's securityContext.
type Security struct {
	RunAsUser                *int64       `json:"runAsUser,omitempty"`
	RunAsGroup               *int64       `json:"runAsGroup,omitempty"`
	Privileged               bool         `json:"privileged,omitempty"`
	ReadOnlyRootFilesystem   bool         `json:"readOnlyRootFilesystem,omitempty"`
	AllowPrivilegeEscalation *bool        `json:"allowPrivilegeEscalation,omitempty"`
	Capabilities             Capabilities `json:"capabilities,omitzero"`
	SeccompProfile           Profile      `json:"seccompProfile,omitzero"`
}

// Capabilities are named without CAP_.
type Capabilities struct {
	Add  []string `json:"add,omitempty"`
	Drop []string `json:"drop,omitempty"`
}

// Volume is one of a pod's.
type Volume struct {
	Name     string    `json:"name"`
	EmptyDir *EmptyDir `json:"emptyDir,omitempty"`
	Claim    ClaimName `json:"persistentVolumeClaim,omitzero"`
}

// EmptyDir is a folder that lasts as long as its pod.
type EmptyDir struct {
	Medium    string `json:"medium,omitempty"`
	SizeLimit string `json:"sizeLimit,omitempty"`
}

// ClaimName refers to a [Claim].
type ClaimName struct {
	ClaimName string `json:"claimName"`
}

// VolumeMount puts a volume, or a part of it, into a container.
type VolumeMount struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	SubPath   string `json:"subPath,omitempty"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
}

// PodStatus is what a [Pod] is.
type PodStatus struct {
	Explanation
	Phase             string            `json:"phase"`
	PodIP             string            `json:"podIP"`
	Conditions        []Condition       `json:"conditions"`
	ContainerStatuses []ContainerStatus `json:"containerStatuses"`
}

// Explanation is how the cluster explains something.
type Explanation struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (w Explanation) String() string {
	if w.Reason == "" || w.Message == "" {
		return w.Reason + w.Message
	}
	return w.Reason + ": " + w.Message
}

// Condition is one side of an object's state.
type Condition struct {
	Explanation
	Type   string `json:"type"`
	Status string `json:"status"`
}

// Condition returns the zero value for one that the pod lacks.
func (s PodStatus) Condition(kind string) Condition {
	for _, condition := range s.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return Condition{}
}

// ContainerStatus has one of its states set.
type ContainerStatus struct {
	Name  string `json:"name"`
	State struct {
		Waiting    *Explanation `json:"waiting"`
		Running    *struct{}    `json:"running"`
		Terminated *Terminated  `json:"terminated"`
	} `json:"state"`
}

// Terminated is how a container ended.
type Terminated struct {
	Explanation
	ExitCode int `json:"exitCode"`
}

// Event is something that happened to an object.
type Event struct {
	Explanation
	Type string `json:"type"`
}

// Job is a batch/v1 Job.
type Job struct {
	Meta Meta `json:"metadata"`
	Spec struct {
		Parallelism             int   `json:"parallelism"`
		ActiveDeadlineSeconds   int64 `json:"activeDeadlineSeconds"`
		TTLSecondsAfterFinished int   `json:"ttlSecondsAfterFinished"`
		Template                struct {
			Spec PodSpec `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		Conditions []Condition `json:"conditions"`
	} `json:"status,omitzero"`
}

// Claim is a PersistentVolumeClaim.
type Claim struct {
	Meta Meta `json:"metadata"`
	Spec struct {
		AccessModes      []string  `json:"accessModes"`
		StorageClassName string    `json:"storageClassName,omitempty"`
		Resources        Resources `json:"resources"`
	} `json:"spec"`
}

// Secret is a core/v1 Secret.
type Secret struct {
	Meta Meta              `json:"metadata"`
	Type string            `json:"type"`
	Data map[string][]byte `json:"data"`
}

// Rule allows verbs on resources.
type Rule struct {
	APIGroups     []string `json:"apiGroups"`
	Resources     []string `json:"resources"`
	ResourceNames []string `json:"resourceNames"`
	Verbs         []string `json:"verbs"`
}

// RulesReview is a SelfSubjectRulesReview.
type RulesReview struct {
	Spec struct {
		Namespace string `json:"namespace"`
	} `json:"spec"`
	Status struct {
		ResourceRules []Rule `json:"resourceRules"`
		Incomplete    bool   `json:"incomplete"`
	} `json:"status,omitzero"`
}
