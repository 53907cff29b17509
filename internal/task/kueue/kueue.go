// Package kueue reads the few things that tasks need to know of Kueue.
package kueue

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
)

const (
	// Group is Kueue's API group.
	Group = "kueue.x-k8s.io"
	// defaultQueue takes every Job of its namespace that names no other.
	defaultQueue = "default"
)

// Client reads from one cluster's Kueue.
type Client struct {
	rest    rest.Interface
	version string
}

// Find returns nil for a cluster without Kueue.
func Find(ctx context.Context, client rest.Interface) (*Client, error) {
	var group metav1.APIGroup
	if err := read(ctx, client.Get().AbsPath("apis", Group), &group); err != nil {
		return nil, k8s.Failed("look for Kueue", records.IgnoreNotFound(err))
	}
	return &Client{rest: client, version: group.PreferredVersion.Version}, nil
}

func read[T any](ctx context.Context, request *rest.Request, into *T) error {
	result := request.SetHeader("Accept", "application/json").Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // Its error is the one above.
	return json.Unmarshal(body, into)
}

func (c *Client) get(resource string) *rest.Request {
	return c.rest.Get().AbsPath("apis", Group, c.version).Resource(resource)
}

// exists takes a name that no Job's label could hold for that of a missing object.
func exists(ctx context.Context, request *rest.Request, name string) (bool, error) {
	if len(validation.IsDNS1123Subdomain(name))+len(validation.IsValidLabelValue(name)) > 0 {
		return false, nil
	}
	err := request.Name(name).Do(ctx).Error()
	return err == nil, records.IgnoreNotFound(err)
}

// Queue returns the LocalQueue that takes a Job which asks for this one, or "" if it asks for none and none takes it.
func (c *Client) Queue(ctx context.Context, namespace, asked string) (string, error) {
	name := cmp.Or(asked, defaultQueue)
	switch found, err := exists(ctx, c.get("localqueues").Namespace(namespace), name); {
	case found:
		return name, nil
	case err != nil && !apierrors.IsForbidden(err):
		return "", k8s.Failed("get LocalQueue "+name, err)
	case asked == "":
		return "", nil
	case err != nil:
		return "", api.Permanentf("the cluster pool may not read the LocalQueue %s/%s; upgrade the chart with rbac.kueue set to true", namespace, name)
	}
	return "", api.Permanentf("the namespace %s has no LocalQueue %.100q; create it, or name another queue", namespace, name)
}

// CheckPriority refuses a class that is known not to exist. Kueue would ignore its Job without a word.
func (c *Client) CheckPriority(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	switch found, err := exists(ctx, c.get("workloadpriorityclasses"), name); {
	case found, apierrors.IsForbidden(err):
		return nil
	case err != nil:
		return k8s.Failed("get WorkloadPriorityClass "+name, err)
	}
	return api.Permanentf("there is no WorkloadPriorityClass %.100q; create it, or name another priority", name)
}

// Explain says why Kueue has not admitted a Job.
func (c *Client) Explain(ctx context.Context, job *batchv1.Job) string {
	var workloads struct {
		Items []struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		} `json:"items"`
	}
	request := c.get("workloads").Namespace(job.Namespace).Param("labelSelector", Group+"/job-uid="+string(job.UID))
	if err := read(ctx, request, &workloads); err != nil {
		return fmt.Sprintf("its Workload cannot be read: %v", err)
	} else if len(workloads.Items) == 0 {
		return "Kueue has not taken up its Job yet, and will not if it ignores the namespace or the priority class is missing"
	}
	if reserved := meta.FindStatusCondition(workloads.Items[0].Status.Conditions, "QuotaReserved"); reserved != nil {
		return reserved.Message
	}
	return "its turn has not come"
}
