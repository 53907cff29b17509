// Package podhost moves the process of a privileged Pod into its host's mount
// namespace. It then sees the host's pools, devices and mounts, and runs the
// host's programs, which match the host's kernel modules as no image's could.
// The Pod mounts nothing of the host, so it keeps no dataset busy.
//
// The process keeps its Pod's credentials and name servers.
package podhost
