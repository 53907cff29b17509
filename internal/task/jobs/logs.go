package jobs

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	outputPageBytes = 512 << 10
	outputTimeout   = 5 * time.Second
	// waitReadTimeout keeps a node that does not answer from holding up an observation.
	waitReadTimeout = 3 * time.Second
)

func (c *Cluster) readTail(ctx context.Context, pod *corev1.Pod, container string, tailBytes int) (protocol.Log, error) {
	return c.readLog(ctx, pod, corev1.PodLogOptions{Container: container, TailLines: new(int64(protocol.ReportLines))}, tailBytes)
}

func (c *Cluster) readLog(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions, tailBytes int) (protocol.Log, error) {
	stream, err := c.client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &options).Stream(ctx)
	if err != nil {
		return protocol.Log{}, fmt.Errorf("read the log of Pod %s: %w", pod.Name, err)
	}
	defer stream.Close()
	log, err := protocol.ReadTail(stream, tailBytes)
	if err != nil {
		return log, fmt.Errorf("read the log of Pod %s: %w", pod.Name, err)
	}
	return log, nil
}

// transferWait returns what the Pod's worker says that its transfers wait for, or nil.
func (c *Cluster) transferWait(ctx context.Context, pod *corev1.Pod) *api.Wait {
	ctx, cancel := context.WithTimeout(ctx, waitReadTimeout)
	defer cancel()
	log, err := c.readTail(ctx, pod, pod.Annotations[api.AnnotationWorkerContainer], 0)
	if err != nil || log.Waiting == "" || log.Report != nil {
		return nil
	}
	return api.Waitf(api.CauseOther, "%s", strings.TrimPrefix(log.Waiting, "waiting for "))
}

// ReadOutput returns the next output of an executor, or the end of it.
func (c *Cluster) ReadOutput(ctx context.Context, request api.OutputRequest) (api.OutputPage, error) {
	var page api.OutputPage
	err := poll(ctx, outputTimeout, func() (err error) {
		page, err = c.readPage(ctx, request)
		if err == nil && request.Wait && !page.Done && len(page.Stdout.Data)+len(page.Stderr.Data) == 0 {
			return api.Waitf(api.CauseOther, "no new output")
		}
		return err
	})
	if isWait(err) {
		return page, nil
	}
	return page, err
}

func (c *Cluster) readPage(ctx context.Context, request api.OutputRequest) (api.OutputPage, error) {
	pods := c.client.CoreV1().Pods(request.Container.Namespace)
	pod, err := find(ctx, pods, "Pod", request.Container.Pod)
	if err != nil {
		return api.OutputPage{}, err
	}
	if pod == nil || taskOf(pod) == "" {
		return api.OutputPage{Done: true}, nil
	}
	if request.TailBytes > 0 {
		log, err := c.readLog(ctx, pod, corev1.PodLogOptions{Container: request.Container.Name}, request.TailBytes)
		if log.Report != nil {
			log.Stdout, log.Stderr = log.Report.Stdout, log.Report.Stderr
		}
		return api.OutputPage{Stdout: log.Stdout, Stderr: log.Stderr}, err
	}
	stream, err := pods.GetLogs(pod.Name, &corev1.PodLogOptions{Container: request.Container.Name}).Stream(ctx)
	if err != nil {
		return api.OutputPage{Done: true}, records.IgnoreNotFound(fmt.Errorf("read the log of Pod %s: %w", pod.Name, err))
	}
	defer stream.Close()
	var page api.OutputPage
	page.Stdout, page.Stderr, page.Done, err = protocol.ReadPage(stream, protocol.Offsets(request.From), outputPageBytes)
	if containerState(pod, request.Container.Name).Terminated != nil && len(page.Stdout.Data)+len(page.Stderr.Data) == 0 {
		page.Done = true
	}
	return page, err
}
