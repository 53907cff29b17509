package codec

import (
	"context"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/failure/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/sdk/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/stowage-dev/stowage/api"
)

// Intercept is a grpc.UnaryClientInterceptor. It works on the connection, and not in the data converter,
// so that it also covers memos and the histories that the client reads for itself.
func (k Keys) Intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	// The SDK keeps parts of its request, and sends it again after a failure.
	sent := proto.Clone(request.(proto.Message))
	if err := k.encrypt(ctx, sent); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	if err := invoke(ctx, method, sent, reply, conn, options...); err != nil {
		return err
	}
	if err := k.decrypt(ctx, reply.(proto.Message)); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return nil
}

func (k Keys) encrypt(ctx context.Context, message proto.Message) error {
	switch request := message.(type) {
	case *workflowservice.CreateScheduleRequest, *workflowservice.UpdateScheduleRequest:
		return nil // The sweep's Schedule holds no secret, and outlives every key.
	case *workflowservice.StartWorkflowExecutionRequest:
		// A task's summary and details quote its commands, and the web UI could not show them encrypted.
		if request.GetWorkflowType().GetName() == api.WorkflowTask {
			request.UserMetadata = nil
		}
	}
	if err := visitFailures(ctx, message, func(f *failure.Failure) error {
		if f.GetEncodedAttributes() != nil {
			return nil
		}
		return converter.EncodeCommonFailureAttributes(converter.GetDefaultDataConverter(), f)
	}); err != nil {
		return err
	}
	return visitPayloads(ctx, message, k.Encode)
}

func (k Keys) decrypt(ctx context.Context, message proto.Message) error {
	// A Schedule hands each run the result of the last, whose key may be gone. The sweep has no use for it.
	if task, ok := message.(interface{ GetHistory() *history.History }); ok {
		for _, event := range task.GetHistory().GetEvents() {
			if started := event.GetWorkflowExecutionStartedEventAttributes(); started != nil {
				started.LastCompletionResult, started.ContinuedFailure = nil, nil
			}
		}
	}
	if err := visitPayloads(ctx, message, k.Decode); err != nil {
		return err
	}
	return visitFailures(ctx, message, func(f *failure.Failure) error {
		converter.DecodeCommonFailureAttributes(converter.GetDefaultDataConverter(), f)
		f.EncodedAttributes = nil
		return nil
	})
}

func visitFailures(ctx context.Context, message proto.Message, visit func(*failure.Failure) error) error {
	return proxy.VisitFailures(ctx, message, proxy.VisitFailuresOptions{
		Visitor: func(_ *proxy.VisitFailuresContext, f *failure.Failure) error { return visit(f) },
	})
}

// visitPayloads passes over what Temporal must read: search attributes, and the words that Stowage gives each step in the web UI.
func visitPayloads(ctx context.Context, message proto.Message, visit func([]*common.Payload) ([]*common.Payload, error)) error {
	return proxy.VisitPayloads(ctx, message, proxy.VisitPayloadsOptions{
		SkipSearchAttributes: true,
		Visitor: func(at *proxy.VisitPayloadsContext, payloads []*common.Payload) ([]*common.Payload, error) {
			if _, shown := at.Parent.(*sdk.UserMetadata); shown {
				return payloads, nil
			}
			return visit(payloads)
		},
	})
}
