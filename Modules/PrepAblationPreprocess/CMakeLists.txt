prepablation_list_files()
slicerMacroBuildScriptedModule(NAME PrepAblationPreprocess SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)
