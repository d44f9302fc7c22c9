package lease

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestServesErrorNamesTheEndOfItsContextOnce(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	failed := errors.New("the work failed")
	require.Same(t, failed, withEnd(ctx, failed))

	cancel()
	require.ErrorIs(t, withEnd(ctx, failed), context.Canceled)
	require.ErrorIs(t, withEnd(ctx, failed), failed)
	require.EqualError(t, withEnd(ctx, fmt.Errorf("the work: %w", ctx.Err())), "the work: context canceled")
}
