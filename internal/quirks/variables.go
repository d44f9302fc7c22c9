package quirks

import (
	"fmt"
	"regexp"
)

// variable matches ${NAME}, $(NAME), $NAME, %NAME% and {{name}}.
var variable = regexp.MustCompile(`\$\{[^}]*\}|\$\([^)]*\)|\$[A-Za-z_]\w*|%[A-Za-z_]\w{2,}%|\{\{.*?\}\}`)

// UnexpandedVariable finds a variable that no shell or template has replaced in a datastore's
// location. It is only a suspicion, since a folder may really have such a name.
func UnexpandedVariable(location string) (mistake Mistake, found bool) {
	name := variable.FindString(location)
	if name == "" {
		return Mistake{}, false
	}
	return Mistake{
		What: fmt.Sprintf("the datastore's address holds %q, which looks like a variable that was not expanded, so this process may have a lease of its own", name),
		Fix:  "Write the value in its place, as the other hosts have it. Single quotes and many configuration files expand nothing.",
	}, true
}
