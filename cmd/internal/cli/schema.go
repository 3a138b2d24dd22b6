package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/schema"
	"github.com/cuebox/cuebox/spec"
)

func schemaCommand() command {
	return command{
		name: "schema", group: groupSetup,
		summary:  "Print the spec's schema",
		examples: []string{"cuebox schema", "cuebox schema --json > cuebox.schema.json"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON Schema, for editors, in place of CUE")
			return func(_ context.Context, a *app, _ input) error {
				if !*asJSON {
					a.printf("%s", schema.CUE())
					return nil
				}
				text, err := spec.JSONSchema()
				a.printf("%s", text)
				return err
			}
		},
	}
}
