# Reads a script as base64 on standard input, and prints what it holds as JSON. It never runs it.
$ErrorActionPreference = 'Stop'
$text = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String([Console]::In.ReadToEnd()))
$nodes = [Collections.ArrayList]::new()

function Kind($n) { if ($n) { $n.GetType().Name -replace 'Ast$' } }
function Node($kind, $extent, $name) {
    @{ kind = $kind; source = $extent.Text; line = $extent.StartLineNumber; column = $extent.StartColumnNumber; name = "$name" }
}
function Add($kind, $n, $name) { [void]$nodes.Add((Node $kind $n.Extent $name)) }
function Parse($source) {
    $errors = $null
    $ast = [Management.Automation.Language.Parser]::ParseInput($source, [ref]$null, [ref]$errors)
    foreach ($e in $errors) { Add error $e $e.Message }
    $ast
}
function Words($n) {
    switch (Kind $n) {
        StringConstantExpression { Node text $n.Extent $n.Value }
        ConstantExpression { Node text $n.Extent $n.Extent.Text }
        ExpandableStringExpression { Node template $n.Extent $n.Value }
        ScriptBlockExpression { Node block $n.Extent }
        ArrayLiteral { foreach ($e in $n.Elements) { Words $e } }
        CommandParameter { Node parameter $n.Extent $n.ParameterName; if ($n.Argument) { Words $n.Argument } }
        VariableExpression { if ($n.Splatted) { Node splat $n.Extent } else { Node variable $n.Extent $n.VariablePath.UserPath } }
        default { Node computed $n.Extent }
    }
}
function IsAssigned($n) {
    while ((Kind $n.Parent) -in 'ArrayLiteral', 'ConvertExpression', 'AttributedExpression', 'ParenExpression', 'CommandExpression', 'Pipeline') { $n = $n.Parent }
    $p = $n.Parent
    switch (Kind $p) {
        AssignmentStatement { $p.Left -eq $n }
        ForEachStatement { $p.Variable -eq $n }
        Parameter { $p.Name -eq $n }
        UnaryExpression { "$($p.TokenKind)" -match 'PlusPlus|MinusMinus' }
    }
}

# Merely parsing these statements loads modules. Misspelt, they show up as harmless commands.
$keywords = '(?i)\b(usin|configuratio|dynamickeywor)[gnd]\b'
$ast = Parse ($text -replace $keywords, '${1}_')
foreach ($n in $ast.FindAll({ $args[0] -is [Management.Automation.Language.CommandAst] }, $true)) {
    if ($n.Extent.Text -match '^(usin|configuratio|dynamickeywor)_') { Add load $n }
}
if (-not $nodes.Count) {
    $ast = Parse $text
    if ($ast.ScriptRequirements.RequiredModules.Count -or $ast.ScriptRequirements.RequiredAssemblies.Count) { Add load $ast }
    foreach ($n in $ast.FindAll({ $true }, $true)) {
        switch (Kind $n) {
            Command {
                $node = Node command $n.Extent $n.InvocationOperator
                $node.words = @(foreach ($e in $n.CommandElements) { Words $e })
                $node.top = $n.Parent.Parent -eq $ast.EndBlock
                [void]$nodes.Add($node)
            }
            FileRedirection { $node = Node redirection $n.Extent; $node.words = @(Words $n.Location); [void]$nodes.Add($node) }
            FunctionDefinition { $node = Node function $n.Extent $n.Name; $node.top = $n.Parent -eq $ast.EndBlock; [void]$nodes.Add($node) }
            VariableExpression { Add $(if (IsAssigned $n) { 'assignment' } else { 'variable' }) $n $n.VariablePath.UserPath }
            MemberExpression { if ($n.Static -or (Kind $n.Member) -ne 'StringConstantExpression') { Add dotnet $n } else { Add member $n $n.Member.Value } }
            { $_ -in 'InvokeMemberExpression', 'TypeDefinition' } { Add dotnet $n }
            { $_ -in 'TypeExpression', 'TypeConstraint', 'Attribute' } { if ((Kind $n.Parent) -ne 'CatchClause') { Add type $n $n.TypeName.FullName } }
            BinaryExpression { if ("$($n.Operator)" -eq 'As' -and (Kind $n.Right) -ne 'TypeExpression') { Add dotnet $n } }
            SwitchStatement {
                if ("$($n.Flags)" -match 'File') { $node = Node input $n.Condition.Extent; $node.words = @(Words $n.Condition.PipelineElements[0].Expression); [void]$nodes.Add($node) }
            }
        }
    }
}
$aliases = @{}
foreach ($a in Get-Alias) { $aliases[$a.Name.ToLowerInvariant()] = $a.Definition.ToLowerInvariant() }
$json = ConvertTo-Json @{ nodes = $nodes; aliases = $aliases } -Depth 5 -Compress
$bytes = [Text.Encoding]::UTF8.GetBytes($json)
[Console]::OpenStandardOutput().Write($bytes, 0, $bytes.Length)
