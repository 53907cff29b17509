package api

import "time"

// Operation is work that Stowage does in a task's Pod, with a profile's stores and credentials.
// Such a task has no executor and no workspace.
type Operation struct {
	Kind OperationKind `json:"kind"`
	URLs []string      `json:"urls,omitempty"`
	// Namespace and Claim say which volume to fill.
	Namespace string `json:"namespace,omitempty"`
	Claim     string `json:"claim,omitempty"`
}

// OperationKind is what an Operation does.
type OperationKind string

// The kinds of Operation.
const (
	ListCache  OperationKind = "cache-list"
	WarmCache  OperationKind = "cache-warm"
	DropCache  OperationKind = "cache-drop"
	FillVolume OperationKind = "fill"
)

// CacheEntry is a file in the input cache.
type CacheEntry struct {
	// URL has no query, user or password.
	URL   string    `json:"url"`
	Bytes int64     `json:"bytes"`
	Used  time.Time `json:"used"`
}
