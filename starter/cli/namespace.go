package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// namespacedGroup is a group of commands whose objects are in one Kubernetes namespace.
func namespacedGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := group(name, short, commands...)
	cmd.PersistentFlags().StringP("namespace", "n", "",
		"the Kubernetes `NAMESPACE` (default: $NAMESPACE, or that of this Pod or of the kubeconfig's context)")
	return cmd
}

// namespaceFlag returns what a command of a namespacedGroup was given, or "".
func namespaceFlag(cmd *cobra.Command) string { return cmd.Flag("namespace").Value.String() }

// namespaceOf returns where a command of a namespacedGroup works. It is never
// empty, which the Go client takes for the workers' namespace or for all of them.
func (s session) namespaceOf(cmd *cobra.Command) string {
	return cmp.Or(namespaceFlag(cmd), s.namespace)
}

// ref names a volume or a snapshot.
func (s session) ref(cmd *cobra.Command, name string) v1alpha1.Ref {
	return v1alpha1.Ref{Namespace: s.namespaceOf(cmd), Name: name}
}
