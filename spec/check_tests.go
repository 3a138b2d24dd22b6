package spec

// checkTests checks a step's tests.
func (d *draft) checkTests(step entry) {
	if tests := step.Get("tests"); tests != nil && stages[step.stage] != "validate" {
		d.report(tests, step.field+".tests", "only a validate step has tests", "move the step to validate.steps, or remove tests")
	}
}
