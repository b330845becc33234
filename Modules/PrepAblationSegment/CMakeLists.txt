prepablation_list_files()
slicerMacroBuildScriptedModule(NAME PrepAblationSegment SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)
